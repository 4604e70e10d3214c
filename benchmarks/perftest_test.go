//go:build interop

package benchmarks

import (
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/internal/testlab"
	"github.com/verbena-rdma/verbena/internal/testlab/control"
)

func kernelWriteBandwidth(at place, size int) measurement {
	// It measures between two margins, which leave out filling and draining the queue.
	const marginSeconds = 1
	flags := fmt.Sprintf("-s %d -D %.0f -f %d", size, at.duration().Seconds()+2*marginSeconds, marginSeconds)
	return perftest(at, "ib_write_bw", flags, gbps, output.PerftestBandwidth)
}

func kernelSendLatency(at place, size int) measurement {
	return perftest(at, "ib_send_lat", fmt.Sprintf("-s %d -n 1000", size), micros, output.PerftestLatency)
}

// perftest runs on the kernel's software device of a place between guests.
func perftest(at place, program, flags string, u unit, parse func(string) (output.Figures, error)) measurement {
	const port = 18515
	driver := "rxe"
	if at.network == siwGuests {
		driver = "siw"
	}
	return measurement{driver + " " + program, u, at, func(t *testing.T, p pair) output.Figures {
		// -R uses the connection manager, as Verbena does, which picks the GID and the MTU.
		flags := fmt.Sprintf("-d %s0 -R -F -p %d %s", driver, port, flags)
		p.server.Start(t, command(program, "%s", flags))
		p.server.WaitRDMAListener(t, port)
		return p.runClient(t, command(program, "%s %s", flags, p.address), parse)
	}}
}

// unloadRxe frees UDP 4791, which the module holds even without a device, until the test ends.
func unloadRxe(t *testing.T, guest *testlab.Machine) {
	guest.MustRun(t, testlab.Shell("rdma link delete rxe0; rmmod rdma_rxe"))
	t.Cleanup(func() {
		guest.MustRun(t, testlab.Shell("insmod "+control.ModuleDir+"/*rdma_rxe*; rdma link add rxe0 type rxe netdev eth0"))
	})
}
