package verbena

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestVanishedMemoryIsNotPostedInline(t *testing.T) {
	memory := expect.Value(unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))(t)
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	c := joinCard(t, new(Domain), nil).conn
	c.phase, c.limits.MaxInline = established, 64
	r := expect.Value(c.Register(memory, ReadOnly))(t)
	for i, protection := range []int{unix.PROT_READ, unix.PROT_NONE} {
		expect.OK(t, unix.Mprotect(memory, protection))
		expect.OK(t, c.stageSend(&Op{Kind: OpSend, Local: r.Slice(0, 8)}, ownedByPost, false))
		if inline := c.queue.batch.sends[i].Flags&work.Inline != 0; inline != (protection == unix.PROT_READ) {
			t.Errorf("with protection %d, inline is %v", protection, inline)
		}
	}
}
