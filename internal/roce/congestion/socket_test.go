package congestion

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

func TestALongSocketQueueIsCongestionOnlyAfterAnOverflow(t *testing.T) {
	q := SocketQueue{Size: 1000}
	for i, step := range []struct {
		at           time.Duration
		queued, read int
		drops        uint64
		want         SocketState
	}{
		{0, 1000, 0, 0, Uncongested},
		{0, 300, 200, 1, Uncongested}, // a bad checksum
		{0, 0, 900, 5, Overflowing},
		{time.Second, 251, 0, 5, Backlogged},
		{time.Second, 250, 0, 5, Uncongested},
		{overflowMemory, 1000, 0, 5, Uncongested},
	} {
		if got := q.Observe(mono.Time(time.Hour+step.at), step.queued, step.read, step.drops); got != step.want {
			t.Errorf("step %d: state %d, want %d", i, got, step.want)
		}
	}
}
