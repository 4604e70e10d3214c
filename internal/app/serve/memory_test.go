package serve

import (
	"math"
	"runtime/debug"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

func TestClientsStayBelowWhatTheSystemAllows(t *testing.T) {
	available, told := int64(size.GiB), size.Bytes(0)
	l := &ledger{limits: DefaultLimits, ceiling: &ceiling{
		available: func() (int64, string) { return available, "the address-space limit (ulimit -v)" },
		onRise:    func(limit size.Bytes) { told = limit },
	}}
	first, second := openAccount(t, l, 800*size.MiB), openAccount(t, l, 0)
	if told <= 800*size.MiB || told >= size.GiB {
		t.Errorf("the collector's limit is %v", told)
	}
	// The first client has not filled its buffer yet, so the system still shows that memory as available.
	wantRefusal(t, second.reserve(200*size.MiB), "ulimit -v")

	available = 200 * size.MiB // Go keeps the addresses
	first.close()
	openAccount(t, l, 800*size.MiB)

	available = 4 * size.GiB
	openAccount(t, l, 2*size.GiB)
}

func TestASmallContainerStillServes(t *testing.T) {
	openAccount(t, &ledger{limits: DefaultLimits, ceiling: &ceiling{
		available: func() (int64, string) { return 16 * size.MiB, "a cgroup" }, onRise: func(size.Bytes) {},
	}}, 8*size.MiB)
}

func TestTheCollectorGetsTheLeastLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	defer func(limit size.Bytes) { environmentLimit = limit }(environmentLimit)
	const none = math.MaxInt64
	for _, c := range []struct{ flag, system, environment, want size.Bytes }{
		{none, none, none, none},
		{size.GiB, none, none, size.GiB + ownMemory},
		{size.GiB, 16 * size.MiB, none, 16 * size.MiB},
		{4 * size.GiB, 3 * size.GiB, 2 * size.GiB, 2 * size.GiB},
	} {
		environmentLimit = c.environment
		Limits{Memory: c.flag}.tellCollector(c.system)
		if got := size.Bytes(debug.SetMemoryLimit(-1)); got != c.want {
			t.Errorf("%+v: the limit is %v", c, got)
		}
	}
}
