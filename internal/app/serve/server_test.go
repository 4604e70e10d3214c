package serve

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/cidr"
	"github.com/verbena-rdma/verbena/internal/app/rping"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

type testServer struct {
	*Server
	t     *testing.T
	lines chan string
	stop  context.CancelFunc
}

// startServer serves until the test ends, and then checks that all was given back.
func startServer(t *testing.T, limits Limits, adjust ...func(*Server)) *testServer {
	t.Helper()
	s := &testServer{t: t, lines: make(chan string, 1000)}
	s.Server = newServer(Options{Limits: limits, Log: func(line string) { s.lines <- line }})
	for _, f := range adjust {
		f(s.Server)
	}
	cfg := verbena.Config{Key: s.key, Wire: verbena.WireDirect, Warn: func(message string) { t.Log(message) }}
	if err := s.listen(cfg, "127.0.0.1:0"); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	s.stop = stop
	var serving errgroup.Group
	serving.Go(func() error { return s.Serve(ctx) })
	t.Cleanup(func() {
		if err := serving.Wait(); err != nil || s.ledger.connections != 0 || s.ledger.memory != 0 {
			t.Errorf("Serve = %v, leaving %d connections and %v", err, s.ledger.connections, s.ledger.memory)
		}
	})
	return s
}

// withProtocol makes accept serve the clients whose private data starts with "test".
func withProtocol(accept func(*verbena.Conn, func(int64) error) (func(context.Context) error, error)) func(*Server) {
	claims := func(data []byte) bool { return strings.HasPrefix(string(data), "test") }
	return func(s *Server) { s.protocols = append([]protocol{{"test", claims, accept}}, s.protocols...) }
}

func (s *testServer) dial(privateData string) (*verbena.Conn, error) {
	conn, err := verbena.Config{
		Wire:  verbena.WireDirect,
		Setup: func(conn *verbena.Conn) error { return conn.SetPrivateData([]byte(privateData)) },
	}.Dial(s.t.Context(), s.Addr().String())
	if err == nil {
		s.t.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

func (s *testServer) dialPing() *verbena.Conn {
	s.t.Helper()
	conn, err := s.dial("")
	if err != nil {
		s.t.Fatal(err)
	}
	return conn
}

func (s *testServer) wantLine(text string) {
	s.t.Helper()
	select {
	case line := <-s.lines:
		if !strings.Contains(line, text) {
			s.t.Errorf("the server logged %q, want a line with %q", line, text)
		}
	case <-time.After(patience):
		s.t.Fatalf("the server did not log %q", text)
	}
}

func ping(t *testing.T, conn *verbena.Conn) error {
	_, err := rping.Ping(t.Context(), conn, rping.Options{Count: 3, Size: 5000, Timeout: patience})
	return err
}

func TestManyClientsAtOnce(t *testing.T) {
	s := startServer(t, DefaultLimits)
	var clients errgroup.Group
	for range 20 {
		conn := s.dialPing()
		clients.Go(func() error { return errors.Join(ping(t, conn), conn.Close()) })
	}
	if err := clients.Wait(); err != nil {
		t.Fatal(err)
	}
	for range 20 {
		s.wantLine(": done")
	}
}

func TestStrangersAreRefused(t *testing.T) {
	s := startServer(t, DefaultLimits, func(s *Server) {
		g := &gate{findLinks: func() cidr.List { return nil }}
		s.admits = func(netip.Addr) error { return g.check(netip.MustParseAddr("203.0.113.9")) }
	})
	_, err := s.dial("")
	wantRefusal(t, err, "--allow 203.0.113.9")
	s.wantLine("refused: only loopback")
}

func TestUnknownProtocolIsRefused(t *testing.T) {
	_, err := startServer(t, DefaultLimits).dial("GET / HTTP/1.1")
	wantRefusal(t, err, "use one version at both ends")
}

func TestALeavingClientFreesItsPlace(t *testing.T) {
	s := startServer(t, Limits{Connections: 1, Size: size.MiB, Memory: size.MiB})
	first := s.dialPing()
	if err := ping(t, first); err != nil {
		t.Fatal(err)
	}
	_, err := s.dial("")
	wantRefusal(t, err, "--max-connections")
	s.wantLine("--max-connections")
	first.Close()
	s.wantLine(": done")
	s.dialPing()
}

func TestARefusedRequestKeepsNothing(t *testing.T) {
	s := startServer(t, Limits{Connections: 1, Size: size.MiB, Memory: size.GiB},
		withProtocol(func(_ *verbena.Conn, reserve func(int64) error) (func(context.Context) error, error) {
			return nil, errors.Join(reserve(size.MiB), reserve(2*size.MiB))
		}))
	_, err := s.dial("test")
	wantRefusal(t, err, "--max-size")
	s.dialPing()
}

func TestAConnectionThatNeverComesUpKeepsNothing(t *testing.T) {
	s := startServer(t, Limits{Connections: 1, Size: size.MiB, Memory: size.GiB},
		withProtocol(func(conn *verbena.Conn, reserve func(int64) error) (func(context.Context) error, error) {
			return nil, errors.Join(reserve(size.MiB), conn.Close())
		}))
	if _, err := s.dial("test"); err == nil {
		t.Fatal("the connection came up")
	}
	s.wantLine("left before it began")
	s.dialPing()
}

func TestBadClientsDisturbNoOther(t *testing.T) {
	s := startServer(t, DefaultLimits,
		withProtocol(func(conn *verbena.Conn, _ func(int64) error) (func(context.Context) error, error) {
			if strings.HasPrefix(string(conn.Info().PrivateData), "test early") {
				panic("an early bug")
			}
			return func(context.Context) error { panic("a late\nbug") }, nil
		}))
	good := s.dialPing()
	s.dialPing() // stays silent

	_, err := s.dial("test early")
	wantRefusal(t, err, "internal error")
	s.wantLine("internal error: an early bug")
	_, _ = s.dial("test late") // it may be over before Dial returns
	s.wantLine(`internal error: a late\nbug`)

	for want, message := range map[string][]byte{
		"a message of 7 bytes": []byte("garbage"),
		"access denied":        {14: 1, 15: 0}, // an offer with no valid key
	} {
		_ = s.dialPing().Send(t.Context(), message)
		s.wantLine(want)
	}
	if err := ping(t, good); err != nil {
		t.Error(err)
	}
}

func TestStoppingDisconnectsClients(t *testing.T) {
	s := startServer(t, DefaultLimits)
	conn := s.dialPing()
	if err := ping(t, conn); err != nil {
		t.Fatal(err)
	}
	s.stop()
	if _, err := conn.Recv(t.Context(), nil); !errors.Is(err, io.EOF) {
		t.Errorf("the client got %v", err)
	}
	s.wantLine("the server stopped")
}
