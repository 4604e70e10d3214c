package congestion

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

func TestALongSocketQueueIsCongestionOnlyAfterAnOverflow(t *testing.T) {
	q := SocketQueue{Size: 1000}
	for i, step := range []struct {
		at     time.Duration
		queued int
		drops  uint64
		want   SocketState
	}{
		{0, 1000, 0, Uncongested},
		{0, 0, 5, Overflowing},
		{time.Second, 251, 5, Backlogged},
		{time.Second, 250, 5, Uncongested},
		{overflowMemory, 1000, 5, Uncongested},
	} {
		if got := q.Observe(mono.Time(time.Hour+step.at), step.queued, step.drops); got != step.want {
			t.Errorf("step %d: state %d, want %d", i, got, step.want)
		}
	}
}
