package rc_test

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// FuzzQueuePair plays a peer that sends well-formed packets in any order, four
// bytes describing each. Whatever it does, all work completes exactly once.
func FuzzQueuePair(f *testing.F) {
	f.Add([]byte{0x0a, 0, 1, 1, 0x0c, 1, 4, 0, 0x11, 0, 0, 0x1f, 0x0d, 3, 3, 0})
	f.Add([]byte{0x00, 0, 3, 0, 0x02, 1, 1, 0, 0x11, 1, 0, 0x60, 0x14, 2, 0, 0, 0x11, 1, 0, 0x21})
	f.Fuzz(func(t *testing.T, steps []byte) {
		s := newScript(t, 4096, slowRetries)
		s.OnLocal = func(*work.Request) (work.Status, bool) { return work.Success, true }
		ops := []work.Opcode{work.Write, work.Read, work.Send, work.FetchAdd, work.Read, work.BindWindow, work.WriteImm}
		for i, op := range ops {
			s.post(op, make([]byte, []int{600, 600, 1, 8, 0, 0, 300}[i]))
			s.postRecv(300)
		}
		lengths := []int{0, 1, 8, mtu, 600, 88, 44, 5000}
		for step := range slices.Chunk(steps[:min(len(steps)&^3, 400)], 4) {
			op := wire.Opcode(step[0] % 0x18)
			if !op.Has(wire.IsSend|wire.IsWrite|wire.IsResponse) && !op.Has(wire.Starts) {
				continue
			}
			s.wait(time.Duration(step[0]>>5) * time.Millisecond)
			p := wire.Packet{
				Op: op, PSN: psn(int(int8(step[1]))), AckReq: step[2]&0x80 != 0, Migrated: step[2]&0x40 != 0,
				Payload: make([]byte, lengths[step[2]&7]), Length: uint32(lengths[step[2]>>3&7]),
				Syndrome: wire.Syndrome(step[3] & 0x7f), RKey: sim.Key, Imm: sim.Key, Addr: sim.Base + uint64(step[3])*32,
			}
			if step[3]&0x80 != 0 {
				s.qp.Congested(s.now, &p, congestion.Overflowing)
			}
			s.send(p)
		}
		s.wait(2 * timeout)
		s.qp.Fail(new(wire.Batch))
		if len(s.Sends) != len(ops) || len(s.Receives) != len(ops) || len(s.Failures) > 1 {
			t.Fatalf("sends %v, receives %v, failures %v", s.Sends, s.Receives, s.Failures)
		}
		for i, c := range s.Sends {
			if c.ID != uint64(i) {
				t.Fatalf("completions out of order: %v", s.Sends)
			}
		}
	})
}
