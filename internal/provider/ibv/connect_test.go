//go:build linux && (amd64 || arm64) && !noverbs

package ibv_test

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
)

func TestDialerCapsTheMTU(t *testing.T) {
	bothWaysToConnect(t, func(t *testing.T) {
		a, b := connect(t, verbena.Config{MTU: 512}, listen(t, verbena.Config{}))
		buf := make([]byte, 4000)
		if err := a.Send(t.Context(), buf); err != nil {
			t.Fatal(err)
		}
		if n := expect.Value(b.Recv(t.Context(), buf))(t); n != len(buf) || a.Info().MTU != 512 || b.Info().MTU != 512 {
			t.Errorf("received %d bytes, with MTUs %d and %d", n, a.Info().MTU, b.Info().MTU)
		}
	})
}

func TestEachEndHasItsTrafficClass(t *testing.T) {
	bothWaysToConnect(t, func(t *testing.T) {
		connect(t, verbena.Config{TrafficClass: 106}, listen(t, verbena.Config{TrafficClass: 162}))
		if got := slices.Sorted(slices.Values(ibv.TrafficClasses())); !slices.Equal(got, []uint8{106, 162}) {
			t.Errorf("the device reports %v", got)
		}
	})
}

func TestNothingRemains(t *testing.T) {
	descriptors := func() int { return len(expect.Value(os.ReadDir("/proc/self/fd"))(t)) }
	use := func(t *testing.T) { connect(t, verbena.Config{}, listen(t, verbena.Config{})) }
	deviceAddress(t)
	t.Run("opening the device", use)
	before := descriptors()
	bothWaysToConnect(t, use)
	goleak.VerifyNone(t)
	if after := descriptors(); after != before {
		t.Errorf("%d descriptors are open, and before there were %d", after, before)
	}
}

func TestTakenPort(t *testing.T) {
	ln := listen(t, verbena.Config{})
	for _, p := range []verbena.Provider{verbena.ProviderVerbs, verbena.ProviderAuto} {
		if _, err := (verbena.Config{Provider: p}).Listen(ln.Addr().String()); !errors.Is(err, verbena.ErrAddrInUse) {
			t.Errorf("%s: got %v", p, err)
		}
	}
}

func TestClosedPort(t *testing.T) {
	bothWaysToConnect(t, func(t *testing.T) {
		ln := listen(t, verbena.Config{})
		_ = ln.Close()
		_, err := verbena.Dial(t.Context(), ln.Addr().String())
		if !errors.Is(err, verbena.ErrRefused) || !strings.Contains(err.Error(), "--provider soft") {
			t.Errorf("got %v", err)
		}
	})
}

func TestUnknownDevice(t *testing.T) {
	_, err := verbena.Config{Device: "mlx9_9"}.Listen(deviceAddress(t))
	if err == nil || !strings.Contains(err.Error(), `"mlx9_9"; this machine has`) {
		t.Errorf("got %v", err)
	}
}

func TestListenerHangsUpOnBadExchanges(t *testing.T) {
	patient, impatient := listen(t, verbena.Config{}), listen(t, verbena.Config{PeerTimeout: 200 * time.Millisecond})
	for name, c := range map[string]struct {
		ln       *verbena.Listener
		opening  string
		answered bool
	}{
		"silence":          {impatient, "", false},
		"half a header":    {impatient, byhand.Magic, false},
		"another protocol": {patient, "GET / HTTP/1.1\r\n\r\n", false},
		"another version":  {patient, byhand.Magic + "\x7f\x01\x00\x02..", true},
	} {
		tcp := expect.Value(net.Dial("tcp", c.ln.Addr().String()))(t)
		_ = tcp.SetDeadline(time.Now().Add(30 * time.Second))
		expect.Value(tcp.Write([]byte(c.opening)))(t)
		if answer, err := io.ReadAll(tcp); errors.Is(err, os.ErrDeadlineExceeded) || (len(answer) > 0) != c.answered {
			t.Errorf("%s: got %q, %v", name, answer, err)
		}
		_ = tcp.Close()
	}
}

func TestListenerTellsOfAnotherFabric(t *testing.T) {
	ln := listen(t, verbena.Config{})
	tcp := expect.Value(net.Dial("tcp", ln.Addr().String()))(t)
	defer tcp.Close()
	kind := byhand.InfiniBand
	if a, _ := connect(t, verbena.Config{}, ln); a.Info().LinkLayer == "InfiniBand" {
		kind = byhand.RoCEv1
	}
	request := &byhand.Message{Version: 1, Type: byhand.Request, QP: 2, MTU: 1024, GIDs: []byhand.GID{{Kind: kind, Addr: ln.Addr().Addr()}}}
	if err := byhand.Write(tcp, request); err != nil {
		t.Fatal(err)
	}
	if answer := expect.Value(byhand.Read(tcp))(t); answer.Type != byhand.Mismatch || len(answer.GIDs) == 0 {
		t.Errorf("got %+v", answer)
	}
}
