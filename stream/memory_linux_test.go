package stream_test

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/stream"
)

func residentBytes(t *testing.T) int {
	var size, pages int
	expect.OK(t, expect.ErrOf(fmt.Sscan(string(expect.Value(os.ReadFile("/proc/self/statm"))(t)), &size, &pages)))
	return pages * os.Getpagesize()
}

// Go zeroes memory that it has used before, which brings in every page of it.
func TestNewStreamsTakeNoMoreMemoryThanTheFirst(t *testing.T) {
	if underTest.Provider != verbena.ProviderSoft || expect.Racing() {
		t.Skip("a device pins its buffers, and the race detector has memory of its own")
	}
	const pairs, buffer = 25, 4 << 20
	cfg := withBuffer(buffer)
	ln, before := listen(t, cfg), residentBytes(t)
	for round := range 3 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			var open []*stream.Conn
			for range pairs {
				open = append(open, dial(t, cfg, ln), accept(t, ln))
			}
			if taken, buffers := residentBytes(t)-before, 2*len(open)*buffer; taken > buffers/4 {
				t.Errorf("idle streams with %d MiB of buffers take %d MiB", buffers>>20, taken>>20)
			}
		})
		runtime.GC()
	}
}
