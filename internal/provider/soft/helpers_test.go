package soft

import (
	"net/netip"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/tcp"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// patience only bounds a failure.
const patience = 30 * time.Second

var bothWires = []provider.Wire{provider.WireDirect, provider.WireRoCE}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func skipIfUnsupported(t *testing.T, form provider.Wire, addr netip.Addr) {
	if form == provider.WireRoCE && addr.Is4() && runtime.GOOS != "linux" {
		t.Skip("standard RoCE over IPv4 needs Linux")
	}
}

func newProvider(t *testing.T, network udp.Network, clock mono.Clock) *Provider {
	return mustEndEmpty(t, New(network, tcp.Config{}, clock))
}

// mustEndEmpty checks that p holds nothing when the test has ended.
func mustEndEmpty(t *testing.T, p *Provider) *Provider {
	t.Cleanup(func() {
		table, manager := reflect.ValueOf(p.device.Ports).Elem(), reflect.ValueOf(p.manager).Elem()
		ports, qps := entries(table, "ports"), entries(table.FieldByName("numbers"), "cores")
		handshakes := max(entries(manager, "handshakes"), entries(manager, "requests"))
		if paths := entries(reflect.ValueOf(p.device).Elem(), "paths"); ports+qps+handshakes+paths > 0 {
			t.Errorf("the device still has %d ports, %d queue pairs, %d handshakes and %d paths", ports, qps, handshakes, paths)
		}
	})
	return p
}

// entries returns the length of a private map in a struct whose mu guards it.
func entries(owner reflect.Value, name string) int {
	mu := (*sync.Mutex)(owner.FieldByName("mu").Addr().UnsafePointer())
	mu.Lock()
	defer mu.Unlock()
	return owner.FieldByName(name).Len()
}

// onBothWires runs test with a new listener for each wire form.
func onBothWires(t *testing.T, network udp.Network, test func(*testing.T, *udpListener)) {
	for _, form := range bothWires {
		t.Run(string(form), func(t *testing.T) {
			t.Parallel()
			addr := udptest.OwnLoopback(t)
			skipIfUnsupported(t, form, addr)
			opts := provider.Options{Wire: form, PeerTimeout: patience, Warn: func(message string) { t.Error(message) }}
			ln, err := newProvider(t, network, mono.System).Listen(netip.AddrPortFrom(addr, 0), opts)
			expect.OK(t, err)
			t.Cleanup(func() { expect.OK(t, ln.Close()) })
			test(t, ln.(*udpListener))
		})
	}
}

func nextRequest(t *testing.T, ln provider.Listener) provider.Endpoint {
	t.Helper()
	defer time.AfterFunc(patience, func() { _ = ln.Close() }).Stop()
	r := expect.Value(ln.Next())(t)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// A peer is a queue pair and its memory.
type peer struct {
	qp  provider.QP
	cq  provider.CQ
	mr  provider.MR
	buf []byte
}

func newPeer(t *testing.T, d *Provider) *peer {
	t.Helper()
	p := &peer{buf: make([]byte, 32<<10)}
	pd, err := d.NewPD()
	expect.OK(t, err)
	p.cq, err = d.NewCQ(1, nil)
	expect.OK(t, err)
	p.mr, err = pd.Register(p.buf, work.LocalWrite|work.RemoteWrite)
	expect.OK(t, err)
	p.qp, err = pd.NewQP(provider.QPConfig{SendCQ: p.cq, RecvCQ: p.cq, SendDepth: 1, MaxSegments: 1})
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, p.qp.Close()) })
	return p
}

func (p *peer) path() *roceudp.Path { return p.qp.(*qp).path.Load() }

// writeAll writes p's whole buffer to the other's, and runs meanwhile before it waits for that.
func (p *peer) writeAll(t *testing.T, to *peer, meanwhile func()) {
	t.Helper()
	expect.Value(p.qp.PostSend([]provider.SendRequest{{
		Request:  work.Request{Op: work.Write, Flags: work.Signaled, RemoteAddr: to.mr.Addr(), RKey: to.mr.RKey()},
		Segments: []provider.Segment{{Addr: p.mr.Addr(), Len: uint32(len(p.buf)), LKey: p.mr.LKey()}},
	}}))(t)
	meanwhile()
	var done [1]work.Completion
	expect.Eventually(t, "the write completes", func() bool { return p.cq.Poll(done[:]) == 1 })
	expect.OK(t, p.qp.Err())
}

// dial connects a queue pair of from to one of ln's provider.
func dial(t *testing.T, from *Provider, ln *udpListener) (client, server *peer) {
	t.Helper()
	client, server = newPeer(t, from), newPeer(t, ln.provider)
	ep := expect.Value(from.Resolve(t.Context(), ln.Addr(), ln.opts))(t)
	t.Cleanup(func() { _ = ep.Close() })
	dialed := make(chan error, 1)
	go func() { dialed <- ep.Establish(t.Context(), client.qp, nil) }()
	expect.OK(t, nextRequest(t, ln).Establish(t.Context(), server.qp, nil))
	expect.OK(t, <-dialed)
	return client, server
}
