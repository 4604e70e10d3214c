package iwarp

import (
	"syscall"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// unmapped returns memory that faults.
func unmapped(t *testing.T) []byte {
	b := expect.Value(syscall.Mmap(-1, 0, memorySize, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE))(t)
	t.Cleanup(func() { expect.OK(t, syscall.Munmap(b)) })
	return b
}

func TestHalfSentMessageToAForeignPeerFailsAtOnce(t *testing.T) {
	s := newScript(t, foreign, small)
	s.post(work.Write, pattern(8))
	s.postRequest(work.Request{Op: work.Write, RKey: sim.Key}, pattern(2*smallFrames), unmapped(t))
	s.drain()
	s.wantSends("no probe can confirm the first", work.Flushed, work.LocalProtection)
}
