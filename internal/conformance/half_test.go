package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	dialing   = "dialer"
	listening = "listener"
)

// A half is one end of one case. It stands in for testing.T, because its verdict
// must travel to the other end.
type half struct {
	role  string
	ctx   context.Context // ends when either half fails
	cfg   verbena.Config  // the case may change it before it connects
	brief time.Duration   // a PeerTimeout that a case can afford to wait for

	host     netip.Addr // the listener's
	listener *verbena.Listener
	control  *verbena.Conn
	heard    chan []byte
	stop     context.CancelCauseFunc

	mu       sync.Mutex
	verdict  verdict
	conns    []*verbena.Conn
	cleanups []func() error
}

// The kinds of message on the control connection. All but note are verdicts.
const (
	passed byte = iota
	skipped
	failed
	note
)

type verdict struct {
	kind byte
	text string
}

var errOtherHalf = errors.New("the other half gave up")

// play runs body, trades verdicts with the other half, and returns the joint one.
// Connections stay open until then, so that neither half can fail by being slower.
func (h *half) play(parent context.Context, body func(*half)) verdict {
	parent, cancel := context.WithTimeout(parent, caseTimeout+peerTimeout)
	defer cancel()
	h.ctx, h.stop = context.WithCancelCause(parent)
	timeout := time.AfterFunc(caseTimeout, func() { h.stop(fmt.Errorf("the case ran for %v", caseTimeout)) })
	defer timeout.Stop()

	h.heard = make(chan []byte, 64)
	var theirs verdict
	var both sync.WaitGroup
	both.Go(func() { theirs = h.readControl(parent) })
	both.Go(func() {
		defer h.sendVerdict(parent)
		body(h)
	})
	both.Wait()
	_ = h.control.Close()
	for _, cleanup := range slices.Backward(h.cleanups) {
		_ = cleanup()
	}
	return verdict{max(h.verdict.kind, theirs.kind), strings.TrimSpace(h.verdict.text + "\n" + theirs.text)}
}

// cleanup runs f after the case, in the reverse order of the calls.
func (h *half) cleanup(f func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cleanups = append(h.cleanups, f)
}

// giveUp ends the half. Only the first cause is kept: the rest are its effects.
func (h *half) giveUp(kind byte, text string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cause := context.Cause(h.ctx); !errors.Is(cause, errOtherHalf) && h.verdict.kind == passed {
		if cause != nil {
			text += fmt.Sprintf(" (%v)", cause)
		}
		h.verdict = verdict{kind, h.role + ": " + text}
	}
	h.stop(nil)
	runtime.Goexit()
}

// want fails the case unless ok.
func (h *half) want(ok bool, format string, args ...any) {
	if !ok {
		h.giveUp(failed, fmt.Sprintf(format, args...)+"\n\tat "+callSites())
	}
}

func (h *half) must(err error) { h.want(err == nil, "%v", err) }

func (h *half) wantErr(got, want error) {
	h.want(errors.Is(got, want), "got error %q, want %q", fmt.Sprint(got), want)
}

// parallel runs f n times at once.
func (h *half) parallel(n int, f func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { f(i) })
	}
	group.Wait()
	h.must(h.ctx.Err())
}

// callSites lists the lines of the suite that led to a failure, innermost first.
func callSites() string {
	var lines []string
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			return strings.Join(lines, ", ")
		}
		if name := path.Base(file); strings.HasSuffix(name, "_test.go") && name != "half_test.go" {
			lines = append(lines, fmt.Sprintf("%s:%d", name, line))
		}
	}
}
