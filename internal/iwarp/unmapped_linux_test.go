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
	s.wantSends("the second cannot be finished", work.Success, work.LocalProtection)
}

func TestUnmappedMemoryFailsItsOwnWork(t *testing.T) {
	for _, size := range []int{atomicSize, memorySize} {
		s := newScript(t)
		s.post(work.Write, pattern(8))
		s.post(work.Write, unmapped(t)[:size])
		s.wantOps("the second cannot be read", opWrite)
		s.send(ack(1, 0))
		s.wantSends("it fails in its turn", work.Success, work.LocalProtection)

		s = newScript(t)
		s.post(work.Read, unmapped(t)[:size])
		s.drain()
		s.send(readResponse(pattern(size)))
		s.wantTerminate(localFailure)
		s.wantSends("the READ has nowhere to go", work.LocalProtection)

		s = newScript(t)
		s.postRecv(unmapped(t))
		s.send(message(pattern(size)))
		s.wantTerminate(localFailure)
		s.wantReceives("the SEND has nowhere to go", work.LocalProtection)
	}
}

func TestUnmappedRegionRefusesThePeer(t *testing.T) {
	for _, request := range []segment{write(0, pattern(8)), read(sim.Key, 0, 8), fetchAdd(sim.Key, 0)} {
		s := newScript(t)
		s.Memory = unmapped(t)
		s.send(request)
		if s.wantOps("the region is gone", opTerminate); s.conn.Cause.status() != work.RemoteAccess {
			t.Errorf("opcode %d: refused for %v", request.op, s.conn.Cause)
		}
	}
}
