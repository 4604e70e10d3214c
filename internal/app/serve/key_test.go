package serve

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/peer"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/secure"
)

func serveWithKey(t *testing.T) (address string, holder verbena.Config) {
	cfg := verbena.Config{Key: make([]byte, verbena.KeySize), Provider: verbena.ProviderSoft, NoRoCE: true, Warn: func(string) {}}
	s := expect.Value(Listen(cfg, "127.0.0.1:0", Options{Limits: DefaultLimits}))(t)
	served := make(chan error)
	go func() { served <- s.Serve(t.Context()) }()
	t.Cleanup(func() { expect.OK(t, <-served) })
	return s.Addr().String(), cfg
}

// A stranger can read a session's token in its probes.
func TestTokenOfASessionOpensLittle(t *testing.T) {
	address, holder := serveWithKey(t)
	session := expect.Value(secure.WithKey(t.Context(), expect.Value(net.Dial("tcp", address))(t), holder.Key, peer.TLSProtocol))(t)
	defer session.Close()
	const hello = `{"hello":{"version":1}}`
	expect.Value(io.WriteString(session, peer.Magic+"\x00"+string(rune(len(hello)))+hello))(t)
	var length uint16
	var reply struct{ Welcome struct{ Token [8]byte } }
	expect.OK(t, binary.Read(session, binary.BigEndian, &length))
	expect.OK(t, json.NewDecoder(io.LimitReader(session, int64(length))).Decode(&reply))

	dial := func(privateData string) (*verbena.Conn, error) {
		return verbena.Config{
			Wire: verbena.WireDirect, Setup: func(c *verbena.Conn) error { return c.SetPrivateData([]byte(privateData)) },
		}.Dial(t.Context(), address)
	}
	trip := peer.Magic + "T\x00"
	for privateData, want := range map[string]string{"": "needs its key", peer.Magic: "needs its key", trip + "guessed!": "no diagnosis", "VMSH\x01": "no part"} {
		expect.ErrText(t, expect.ErrOf(dial(privateData)), want)
	}
	var trips []*verbena.Conn
	for {
		c, err := dial(trip + string(reply.Welcome.Token[:]))
		if err != nil || len(trips) > 20 {
			expect.ErrText(t, err, "no diagnosis")
			break
		}
		defer c.Close()
		trips = append(trips, c)
	}
	if session.Close(); len(trips) == 0 {
		t.Fatal("the token opens nothing")
	}
	for _, c := range trips {
		expect.Eventually(t, "a trip ends with its session", func() bool { return c.Err() != nil })
	}
}

func TestStrangersWhoStallSpoilNoDiagnosis(t *testing.T) {
	address, holder := serveWithKey(t)
	for i := range 2400 {
		conn := expect.Value(net.Dial("tcp", address))(t)
		defer conn.Close()
		expect.Value(io.WriteString(conn, []string{"MPA ID Req", "MPA ID Req Frame", peer.Magic, "\x16\x03\x01\x02\x00\x01\x00\x01"}[i%4]))(t)
	}
	holder.Wire = verbena.WireIWARP
	findings := expect.Value(peer.Diagnose(t.Context(), holder, host.Live(), address))(t)
	if report := finding.NewReport(findings); !strings.Contains(report.Text(), "RDMA works") {
		t.Error(report.Text())
	}
}
