package serve

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

const (
	linesPerWindow = 50
	throttleWindow = 10 * time.Second
	maxLineLength  = 500 // characters, before escaping
)

// A throttle prints lines that clients cause: escaped, and never so many that a
// flood fills a disk. If the output blocks, it holds up linesPerWindow callers at most.
type throttle struct {
	output  func(line string)
	subject string        // what its lines are about, in the plural
	slots   chan struct{} // one for each recent line
	skipped atomic.Int64
}

func newThrottle(subject string, output func(line string)) *throttle {
	return &throttle{output: output, subject: subject, slots: make(chan struct{}, linesPerWindow)}
}

func (t *throttle) print(line string) {
	select {
	case t.slots <- struct{}{}:
	default:
		t.skipped.Add(1)
		return
	}
	t.output(termtext.Escape(fmt.Sprintf("%.*s", maxLineLength, line)))
	time.AfterFunc(throttleWindow, func() {
		t.flush()
		<-t.slots
	})
}

// flush owns up to the lines that were left out.
func (t *throttle) flush() {
	if n := t.skipped.Swap(0); n > 0 {
		t.output(fmt.Sprintf("%s not shown: %d", t.subject, n))
	}
}
