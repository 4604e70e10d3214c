package soft

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// A card's machine mostly refuses a greeting at once. Only a firewall takes this long.
	greetings, greetingWait = 10, 50 * time.Millisecond
	// Greetings that no caller waits for are slower and more patient. A refusal ends them, and
	// they can start again after one wait.
	lateGreetings, lateGreetingWait = 40, 250 * time.Millisecond
)

// A greetingReply is what came of greeting a slot.
type greetingReply uint8

const (
	refused greetingReply = iota // or the number names no slot
	silent
	answered
)

// findSlot asks whether a queue pair number is that of a Verbena process in a slot,
// rather than a card's or rxe's, and how much may be in flight to it.
func (a Address) findSlot(number uint32) (window int, reply greetingReply) {
	switch {
	case !namesSlot(number):
		return 0, refused
	case a.Remote == a.Local:
		return maxWindow, answered // its socket is like ours, which bounds the window too
	}
	// The peer has had its slot since before it could tell anybody the number.
	return a.greet(context.Background(), number, greetings, greetingWait)
}

func (a Address) greet(ctx context.Context, number uint32, tries int, wait time.Duration) (window int, reply greetingReply) {
	conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(a.Local, 0)),
		net.UDPAddrFromAddrPort(netip.AddrPortFrom(a.Remote, slotPort(number))))
	if err != nil {
		return 0, refused
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	answer := make([]byte, wire.GreetingSize)
	for range tries {
		_ = conn.SetDeadline(time.Now().Add(wait))
		n, err := conn.Write(wire.Greeting{Version: version}.Bytes())
		if err == nil {
			n, err = conn.Read(answer)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		if g, ok := wire.ParseGreeting(answer[:max(n, 0)]); err == nil && ok && g.Answer {
			return max(g.Window, minWindow), answered
		}
		return 0, refused
	}
	return 0, silent
}

// A remoteSlot is what an address handle knows of one slot at its address.
type remoteSlot struct{ found, greeting atomic.Bool }

// maxGreeters bounds a queue pair's greetings under way, each of which has a socket.
const maxGreeters = 64

// greeters are the goroutines that greet for a UD queue pair, whose lock is held to start or stop them.
type greeters struct {
	ctx     context.Context //nolint:containedctx // it is the queue pair's life
	cancel  context.CancelFunc
	running atomic.Int32
	done    sync.WaitGroup
}

// greet starts greeting s, unless that is under way.
func (g *greeters) greet(to Address, number uint32, s *remoteSlot) {
	if g.running.Load() >= maxGreeters || s.greeting.Swap(true) {
		return
	}
	if g.ctx == nil {
		g.ctx, g.cancel = context.WithCancel(context.Background())
	}
	g.running.Add(1)
	g.done.Go(func() {
		if _, reply := to.greet(g.ctx, number, lateGreetings, lateGreetingWait); reply == answered {
			s.found.Store(true)
		} else {
			select {
			case <-time.After(lateGreetingWait):
			case <-g.ctx.Done():
			}
		}
		s.greeting.Store(false)
		g.running.Add(-1)
	})
}

func (g *greeters) stop() {
	if g.cancel != nil {
		g.cancel()
		g.done.Wait()
	}
}

// answerGreeting reports whether datagram was a greeting to a slot.
func (e *engine) answerGreeting(a *udp.Arrival, datagram []byte) bool {
	g, ok := wire.ParseGreeting(datagram)
	if !ok || g.Answer || e.addr.Port()/slotCount != firstSlotPort/slotCount {
		return false
	}
	answer := wire.Greeting{Version: version, Answer: true, Window: e.window}.Bytes()
	if _, err := e.socket.Send([]udp.Train{{Parts: [][]byte{answer}, Stride: len(answer), Src: a.Dst, Dst: a.Src}}); err != nil {
		e.stats.SendErrors++
	}
	return true
}
