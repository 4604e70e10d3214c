package bulk

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestMemoryThatADeviceRefusesTakesTheOtherLinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		n.cables[0].noMemory = true
		r := simulated(t, n, 2)
		src, dst := r.near.alloc(t, 4*mib), r.far.alloc(t, 4*mib)
		randomize(src.Bytes(), 1)
		expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
		wantSame(t, "on the second link", dst, src)

		n.mu.Lock()
		n.cables[1].noMemory = true
		n.mu.Unlock()
		expect.Err(t, r.near.Write(t.Context(), whole(src, r.far.alloc(t, 4*mib)), nil), verbena.ErrAccess, "no locked memory")
		r.wantConns("a refusal ends no connection", 2, 2)
	})
}

func TestATransferWaitsForTheOnlyLinkThatReachesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(0.2, 0.2)
		n.cables[0].noMemory = true
		r := simulated(t, n, 1)
		time.AfterFunc(50*time.Millisecond, func() { n.stall(1) })
		time.AfterFunc(1500*time.Millisecond, func() { n.heal(1) })
		expect.OK(t, r.near.Write(t.Context(), whole(r.near.alloc(t, 8*mib), r.far.alloc(t, 8*mib)), nil))
	})
}

func TestARefusingLinkDoesNotSlowTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(10, 10)
		n.cables[0].noMemory, n.cables[0].delay, n.cables[1].delay = true, time.Millisecond, time.Millisecond
		r := simulated(t, n, 1)
		pieces := whole(r.near.alloc(t, 4*kib), r.far.alloc(t, 4*kib))
		for range 100 {
			if took := timed(func() { expect.OK(t, r.near.Write(t.Context(), pieces, nil)) }); took > 20*time.Millisecond {
				t.Fatalf("a small write took %v", took)
			}
		}
	})
}
