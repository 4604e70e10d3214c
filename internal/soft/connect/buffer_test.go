package connect

import (
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

const (
	stockBuffer = 212992
	raiseBuffer = "sudo sysctl -w net.core.rmem_max=4194304 net.core.wmem_max=4194304"
)

// write posts one WRITE of size bytes.
func (e *end) write(to *end, size int) {
	t := e.node.w.t
	from := expect.Value(e.pd.Register(make([]byte, size), 0x1000, 0))(t)
	into := expect.Value(to.pd.Register(make([]byte, size), 0x1000, work.LocalWrite|work.RemoteWrite))(t)
	expect.Value(e.qp.PostSend([]provider.SendRequest{{
		Request:  work.Request{Op: work.Write, RemoteAddr: into.Addr(), RKey: into.RKey()},
		Segments: []provider.Segment{{Addr: from.Addr(), Len: uint32(size), LKey: from.LKey()}},
	}}))(t)
}

// wantWarning checks for one warning with those words and the fix, or for none.
func (n *node) wantWarning(words string) {
	n.w.t.Helper()
	n.testMu.Lock()
	defer n.testMu.Unlock()
	if got := n.warnings; words == "" && len(got) > 0 ||
		words != "" && (len(got) != 1 || !strings.Contains(got[0], words) || !strings.HasSuffix(got[0], raiseBuffer)) {
		n.w.t.Errorf("%v warned %q, want %q", n.Addr, got, words)
	}
}

func TestABufferThatLimitsATransferIsNamedOnce(t *testing.T) {
	const long, short = 8 << 20, 1 << 20
	for name, test := range map[string]struct {
		client, server, size int
		want                 string
	}{
		"the sender's":     {stockBuffer, 0, long, "138 KiB in flight, which is at most 568 Mb/s over the round trip of 2ms to 192.0.2.2; to raise it, run this here and start"},
		"the receiver's":   {0, stockBuffer, long, "run this on 192.0.2.2 and start"},
		"both":             {stockBuffer, stockBuffer, long, "run this here and on 192.0.2.2 and start"},
		"neither":          {0, 0, long, ""},
		"a short transfer": {stockBuffer, stockBuffer, short, ""},
	} {
		inWorld(t, name, provider.WireDirect, func(_ *testing.T, w *world) {
			w.client.BufferLimit, w.server.BufferLimit = test.client, test.server
			dialer, listener := w.connect()
			dialer.write(listener, test.size)
			w.until(1000)
			w.client.wantWarning(test.want)
			w.server.wantWarning("")
		})
	}
}

func TestALimitedBufferThatOverflowsIsNamedOnce(t *testing.T) {
	onBothWires(t, func(_ *testing.T, w *world) {
		w.server.BufferLimit = stockBuffer
		dialer, listener := w.connect()
		w.SetFilter(func(d udptest.Datagram) bool {
			for i := 0; nameOf(d) != "ACK" && nameOf(d) != "ACK/roce" && i < 500; i++ {
				w.Deliver(d, 0)
			}
			return false
		})
		for _, until := range []int{100, 200} {
			dialer.write(listener, 1024)
			w.until(until)
		}
		w.SetFilter(nil)
		w.server.wantWarning("packets were dropped, because the system limits this machine's socket buffer to 208 KiB")
		w.client.wantWarning("")
	})
}
