package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxMessage      = 256 << 10
	beatsPerTimeout = 4
	leastAbsence    = 2 * time.Second // a busy machine may hold a process up for less
)

// LinkMemory is what a peer can make a link hold, even before it has proved the token:
// a message as it grows, and TLS's buffers.
const LinkMemory = 2 * maxMessage

// Why a link ends, other than by Close.
var (
	ErrGone = errors.New("its connection closed")
	ErrHung = errors.New("it stopped answering")
	// ErrAway is this end's fault, as after Ctrl-Z or 'scontrol suspend'.
	ErrAway = errors.New("this process was stopped for longer than --timeout")
)

// A Link joins the leader and one agent. Both send heartbeats, so either knows
// within the timeout that the other is dead or stopped, whatever it is waiting for.
type Link struct {
	conn    net.Conn
	socket  net.Conn      // under conn's TLS, whose Close would wait for a peer that does not read
	timeout time.Duration // of silence
	inbox   chan message  // closed once the link has ended
	// stepTimeout is what the agent allows each step of an order. Only on a [Pipe] does it differ from timeout.
	stepTimeout time.Duration

	ctx      context.Context // ends with the link, and its cause says why
	end      context.CancelCauseFunc
	workers  sync.WaitGroup
	lastBeat atomic.Pointer[time.Time]
}

func newLink(conn, socket net.Conn, lines *bufio.Scanner, timeout time.Duration) *Link {
	const outstanding = 2 // an order, and Done if the leader is interrupted
	l := &Link{conn: conn, socket: socket, timeout: timeout, stepTimeout: timeout, inbox: make(chan message, outstanding)}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.lastBeat.Store(new(time.Now()))
	l.workers.Go(func() {
		err := l.listen(lines)
		l.end(cmp.Or(l.absence(), err))
		close(l.inbox)
	})
	l.workers.Go(l.beat)
	return l
}

// Pipe returns the two ends of a link within this process. They stop and go on
// together, so the timeout is only for an agent that is stuck in an order.
func Pipe(timeout time.Duration) (leader, agent *Link) {
	a, b := net.Pipe()
	leader, agent = newLink(a, a, newScanner(a), MaxTimeout), newLink(b, b, newScanner(b), MaxTimeout)
	leader.stepTimeout = timeout
	return leader, agent
}

func newScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessage)
	return lines
}

func readLine(lines *bufio.Scanner, into any) error {
	if lines.Scan() && lines.Err() == nil {
		if json.Unmarshal(lines.Bytes(), into) != nil {
			return errProtocol
		}
		return nil
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return errProtocol
	case errors.Is(err, os.ErrDeadlineExceeded):
		return ErrHung
	}
	return ErrGone
}

func (l *Link) listen(lines *bufio.Scanner) error {
	for {
		_ = l.conn.SetReadDeadline(time.Now().Add(l.timeout))
		var m message
		switch err := readLine(lines, &m); {
		case errors.Is(err, ErrHung):
			return fmt.Errorf("%w for %v", err, l.timeout)
		case err != nil:
			return err
		case m == message{}:
			continue
		}
		select {
		case l.inbox <- m:
		default:
			return errProtocol
		}
	}
}

func (l *Link) beat() {
	// Closing also frees a send that is stuck, so sends need no deadline.
	context.AfterFunc(l.ctx, func() { _ = l.socket.Close() })
	ticker := time.NewTicker(l.timeout / beatsPerTimeout)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := l.absence(); err != nil {
				l.end(err)
				return
			}
			l.lastBeat.Store(new(time.Now()))
			l.send(message{})
		case <-l.ctx.Done():
			return
		}
	}
}

// absence is ErrAway if this end has been silent for so long that the other has given it up.
func (l *Link) absence() error {
	if time.Since(*l.lastBeat.Load()) > max(l.timeout, leastAbsence) {
		return ErrAway
	}
	return nil
}

// send leaves it to listen to notice a failure, after what the peer sent before it.
func (l *Link) send(m message) { _ = json.NewEncoder(l.conn).Encode(m) }

func (l *Link) receive(ctx context.Context) (message, error) {
	select {
	case m, ok := <-l.inbox:
		if !ok {
			return m, l.Err()
		}
		return m, nil
	case <-ctx.Done():
		return message{}, context.Cause(ctx)
	}
}

// Err returns why the link has ended, or nil.
func (l *Link) Err() error { return context.Cause(l.ctx) }

// Addrs returns the IP addresses of this end and the other. A [Pipe] has none.
func (l *Link) Addrs() (local, remote netip.Addr) {
	ip := func(addr net.Addr) netip.Addr {
		tcp, _ := addr.(*net.TCPAddr)
		return tcp.AddrPort().Addr().Unmap()
	}
	return ip(l.socket.LocalAddr()), ip(l.socket.RemoteAddr())
}

// Close ends the link at once.
func (l *Link) Close() {
	l.end(net.ErrClosed)
	_ = l.socket.Close()
	l.workers.Wait()
}
