package rping

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/verbena-rdma/verbena"
)

// A server answers one client.
type server struct {
	conn    *verbena.Conn
	reserve func(bytes int64) error
	buffer  *verbena.Region // nil until the first ping tells the size
	message []byte
}

// Accept prepares to serve conn, from a listener's Setup hook. Once conn is up,
// run answers pings of any size until the client leaves. It calls reserve before
// it takes memory, and passes a refusal on to the client.
func Accept(conn *verbena.Conn, reserve func(bytes int64) error) (run func(context.Context) error, err error) {
	s := &server{conn: conn, reserve: reserve, message: make([]byte, conn.Info().MaxMessage)}
	return s.run, nil
}

func (s *server) run(ctx context.Context) error {
	for {
		switch err := s.answer(ctx); {
		case errors.Is(err, io.EOF): // the protocol has no other goodbye
			return nil
		case err != nil:
			return err
		}
	}
}

func (s *server) answer(ctx context.Context) error {
	source, err := s.nextOffer(ctx)
	if err != nil {
		return err
	}
	if err := s.makeRoom(int(source.Len)); err != nil {
		return s.refuse(ctx, err)
	}
	text := s.buffer.Slice(0, int(source.Len))
	if err := s.conn.Read(ctx, text, source); err != nil {
		return err
	}
	if err := s.sayGoOn(ctx); err != nil {
		return err
	}

	sink, err := s.nextOffer(ctx)
	if err != nil {
		return err
	}
	if end := bytes.IndexByte(text.Bytes(), 0); end >= 0 { // rping echoes a C string
		text = s.buffer.Slice(0, end+1)
	}
	if uint64(text.Len()) > sink.Len {
		return s.refuse(ctx, fmt.Errorf("an echo of %d bytes does not fit the %d offered", text.Len(), sink.Len))
	}
	if err := s.conn.Write(ctx, text, sink); err != nil {
		return err
	}
	return s.sayGoOn(ctx)
}

// nextOffer has no deadline: a live client may pause for as long as it likes,
// and a dead one ends the connection.
func (s *server) nextOffer(ctx context.Context) (verbena.Remote, error) {
	n, err := s.conn.Recv(ctx, s.message)
	if err != nil {
		return verbena.Remote{}, err
	}
	offer, err := parseOffer(s.message[:n])
	if err != nil {
		return verbena.Remote{}, s.refuse(ctx, err)
	}
	return offer, nil
}

// makeRoom at least doubles the buffer, because reservations only add up: sizes
// that creep upwards must not use up the server's memory.
func (s *server) makeRoom(size int) (err error) {
	if s.buffer != nil {
		if size <= s.buffer.Len() {
			return nil
		}
		size = min(max(size, 2*s.buffer.Len()), MaxSize)
		if err := s.buffer.Close(); err != nil {
			return err
		}
	}
	if err := s.reserve(int64(size)); err != nil {
		return err
	}
	s.buffer, err = s.conn.Alloc(size, verbena.ReadTarget)
	return err
}

func (s *server) sayGoOn(ctx context.Context) error {
	var empty [messageSize]byte
	return s.conn.Send(ctx, empty[:])
}

// refuse tells the client of cause, if it still listens, and returns cause.
func (s *server) refuse(ctx context.Context, cause error) error {
	reason := cause.Error()
	if rejected, ok := errors.AsType[*verbena.RejectedError](cause); ok {
		reason = rejected.Reason
	}
	_ = s.conn.Send(ctx, []byte(refusalPrefix+reason))
	return cause
}
