package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/peer"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// A client is a connection that was let in.
type client struct {
	conn     *verbena.Conn
	protocol string
	account  *account
	run      func(context.Context) error
	start    chan context.Context // gets the context for run, once the connection is up
}

// setup is the listener's Setup hook.
func (s *Server) setup(conn *verbena.Conn) error {
	c, err := s.admit(conn)
	if err != nil {
		reason := describe(err)
		s.refused.Add(1)
		s.refusals.Print(fmt.Sprintf("%s refused: %s", conn.Info().RemoteAddr, reason))
		return &verbena.RejectedError{Reason: reason}
	}
	s.accepted.Add(1)
	conn.SetValue(c)
	s.clients.Go(func() { s.attend(c) })
	return nil
}

func (s *Server) admit(conn *verbena.Conn) (*client, error) {
	info := conn.Info()
	if err := s.admitsClient(info.RemoteAddr.Addr()); err != nil {
		return nil, err
	}
	if s.key != nil && !info.Encrypted && !peer.ClaimsTrip(info.PrivateData) && !agent.Claims(info.PrivateData) { // which need tickets
		return nil, refusef("this server needs its key; give that with --key-file")
	}
	i := slices.IndexFunc(s.protocols, func(p protocol) bool { return p.claims(info.PrivateData) })
	if i < 0 {
		return nil, refusef("this is 'verbena serve', and it does not know the protocol that the private data asks for; " +
			"use one version at both ends")
	}
	account, err := s.ledger.open()
	if err != nil {
		return nil, err
	}
	c := &client{conn: conn, protocol: s.protocols[i].name, account: account, start: make(chan context.Context, 1)}
	err = contain(func() (err error) {
		c.run, err = s.protocols[i].accept(conn, account.reserve)
		return err
	})
	if err != nil {
		account.close()
		return nil, err
	}
	return c, nil
}

// attend sees a client through to its end, whether or not its connection comes up.
func (s *Server) attend(c *client) {
	began := time.Now()
	outcome := "left before it began"
	select {
	case ctx := <-c.start:
		outcome = describeEnd(contain(func() error { return c.run(ctx) }))
	case <-c.conn.Done():
	}
	_ = c.conn.Close() // a last message that was lost is the client's to notice
	c.account.close()

	info := c.conn.Info()
	s.visits.Print(fmt.Sprintf("%s %s (%s) for %v: %s", info.RemoteAddr, c.protocol,
		describePath(info), time.Since(began).Round(time.Millisecond), outcome))
}

// contain keeps a bug that one client finds from ending everyone's server.
func contain(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return f()
}

func describePath(info verbena.Info) string {
	path := string(info.Provider)
	if info.Provider == verbena.ProviderVerbs {
		path += ", " + info.Device
	}
	if path += ", " + report.DescribeWire(info); info.Encrypted {
		path += ", encrypted"
	}
	return path
}

func describeEnd(err error) string {
	switch {
	case err == nil:
		return "done"
	case errors.Is(err, context.Canceled):
		return "the server stopped"
	case err == io.EOF: //nolint:errorlint // when wrapped, it has words of its own
		return "left early"
	}
	return describe(err)
}

// describe avoids a RejectedError's own text, which is worded for the other end.
func describe(err error) string {
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok {
		return rejected.Reason
	}
	return err.Error()
}
