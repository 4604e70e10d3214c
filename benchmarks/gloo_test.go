//go:build interop

package benchmarks

import (
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// glooRows compare Gloo's ibverbs transport, under verbena run, with its own TCP transport.
func glooRows() []row {
	ours := gloo("verbena run Gloo", func(t *testing.T, store string, rank, iterations int) testlab.Command {
		return command(lab.Installed(t), "run %s ibverbs verbena_eth0 %s %d %d", lab.BuildGloo(t), store, rank, iterations)
	})
	tcp := gloo("Gloo TCP", func(t *testing.T, store string, rank, iterations int) testlab.Command {
		return command(lab.BuildGloo(t), "tcp eth0 %s %d %d", store, rank, iterations)
	})
	return []row{goal{"gloo-tcp", tcp, report.AtLeast(0.9)}.row("gloo-allreduce"+veth.suffix, "run", ours)}
}

// gloo sums 4 MiB between two ranks, which meet through files in store.
func gloo(name string, start func(t *testing.T, store string, rank, iterations int) testlab.Command) measurement {
	const pilot = 20
	return measurement{name + veth.suffix, gbps, veth, paced(pilot, 1, func(t *testing.T, p pair, iterations int) output.Figures {
		store := lab.TempDir(t)
		second := p.server.Start(t, start(t, store, 1, iterations))
		figures := p.runClient(t, start(t, store, 0, iterations), output.Gloo)
		if result := second.Wait(t); result.ExitCode != 0 {
			t.Fatal(result)
		}
		return figures
	})}
}
