package serve

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// askTCP returns the server's reason to refuse messages of a size, or "". The
// connection is left open, for Serve to end.
func (s *testServer) askTCP(size uint32) string {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.Addr().String())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = conn.Write(binary.BigEndian.AppendUint32([]byte(bench.TCPMagic+"\x01"), size))
	var length [1]byte
	if _, err := io.ReadFull(conn, length[:]); err != nil {
		s.t.Fatal(err)
	}
	reason := make([]byte, length[0])
	_, _ = io.ReadFull(conn, reason)
	return string(reason)
}

func TestTCPHasTheSameRules(t *testing.T) {
	one := startServer(t, Limits{Connections: 1, Size: size.MiB, Memory: size.GiB})
	if reason := one.askTCP(8); reason != "" {
		t.Fatal(reason)
	}
	for want, got := range map[string]string{
		"--max-connections": one.askTCP(8),
		"--allow":           startServer(t, DefaultLimits, asStranger).askTCP(8),
		"--max-size":        startServer(t, Limits{Connections: 1, Size: size.KiB, Memory: size.GiB}).askTCP(size.MiB),
		"--max-memory":      startServer(t, Limits{Connections: 1, Size: size.GiB, Memory: size.MiB}).askTCP(size.MiB),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the reason is %q, want %s", got, want)
		}
	}
}

type fromLoopback struct{ net.Conn }

func (fromLoopback) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func TestABugInATCPGreetingEndsOnlyItsClient(t *testing.T) {
	faulty := tcpProtocol{accept: func(context.Context, net.Conn, func(int64) error) (func() error, error) { panic("a bug") }}
	err := newServer(Options{Limits: DefaultLimits}).attendTCP(t.Context(), faulty, fromLoopback{})
	expect.ErrText(t, err, "internal error: a bug")
}

func TestTakenTCPPortSpoilsOnlyTheBaseline(t *testing.T) {
	var warnings []string
	cfg := verbena.Config{Provider: verbena.ProviderSoft, NoRoCE: true, Warn: func(message string) { warnings = append(warnings, message) }}
	var s *Server
	for tries := 0; s == nil; tries++ { // the same number may be taken for UDP
		squatter, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer squatter.Close()
		go func() {
			if conn, err := squatter.Accept(); err == nil {
				conn.Close()
			}
		}()
		if s, err = Listen(cfg, squatter.Addr().String(), Options{Limits: DefaultLimits}); err != nil && tries == 8 {
			t.Fatal(err)
		}
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "--tcp") || !strings.Contains(warnings[0], "'--wire iwarp'") {
		t.Errorf("the warnings are %q; want one, which Server.listen makes of its own and the soft provider's", warnings)
	}
	if s.mesh.Config.ListenTCP {
		t.Error("a mesh's listeners would take their TCP ports")
	}
	var serving errgroup.Group
	serving.Go(func() error { return s.Serve(t.Context()) })
	t.Cleanup(func() { _ = serving.Wait() })

	opts := bench.Options{Ops: []bench.Op{bench.Write}, Iters: 2, TCP: true} // its second dial needs the offered port too
	outcome, err := bench.Client{Config: cfg, Address: s.Addr().String(), Options: opts}.Run(t.Context())
	if err != nil || outcome.Info.Wire != verbena.WireIWARP || len(outcome.Results) != 2 || outcome.TCPErr == nil {
		t.Errorf("Run = %+v, %v", outcome, err)
	}
}
