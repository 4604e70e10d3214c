package sim

import (
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// A flight is a packet on its way.
type flight struct {
	arrives  mono.Time
	order    uint64 // keeps packets that arrive together in the order of sending
	src, dst netip.AddrPort
	packet   []byte
}

// flights is a heap, by arrival.
type flights []*flight

func (f *flights) Len() int      { return len(*f) }
func (f *flights) Swap(i, j int) { (*f)[i], (*f)[j] = (*f)[j], (*f)[i] }

func (f *flights) Less(i, j int) bool {
	a, b := (*f)[i], (*f)[j]
	return a.arrives < b.arrives || a.arrives == b.arrives && a.order < b.order
}

func (f *flights) Push(x any) {
	added, _ := x.(*flight)
	*f = append(*f, added)
}

func (f *flights) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
