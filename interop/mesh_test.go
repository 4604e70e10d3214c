//go:build interop && unix

package interop

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// Like real ones, the healthy links have one rate, and it is below what busy cores can fill.
const meshHealthyMbps, meshSlowMbps = 200, 15

type meshDocument struct {
	Findings []struct{ Code, Severity, Subject string }
	Rounds   int
	Nodes    []string
	Rails    []struct {
		Name, Provider string
		Alone          float64 `json:"alone_gbps"`
		Paths          []struct {
			Gbps        float64
			Wire, Error string
		}
		Incast []struct {
			Senders int
			Gbps    float64
		}
	}
}

// wantMesh takes "code subject" for each fault, in any order.
func wantMesh(t *testing.T, result testlab.Result, want ...string) (d meshDocument) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &d); err != nil {
		t.Fatalf("%v: %v", err, result)
	}
	var got []string
	status := 0
	for _, f := range d.Findings {
		if f.Severity != "info" {
			got = append(got, f.Code+" "+f.Subject)
		}
		if f.Severity == "fail" || f.Code == "interrupted" {
			status = 1
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) || result.ExitCode != status {
		findings, _, _ := strings.Cut(result.Stdout, `"rounds"`)
		t.Fatalf("got %q and status %d, want %q\n%s%s", got, result.ExitCode, want, findings, result.Stderr)
	}
	return d
}

func meshHosts(t *testing.T, n, mbps int) (hosts []*testlab.Machine) {
	t.Helper()
	for range n {
		host := lab.Host(t)
		if mbps > 0 {
			host.Throttle(t, mbps)
		}
		hosts = append(hosts, host)
	}
	return hosts
}

// meshServers starts a server on each machine, and returns the command that measures them.
func meshServers(t *testing.T, machines []*testlab.Machine) (servers []*testlab.Process, mesh func(args ...string) testlab.Command) {
	t.Helper()
	const token = "VERBENA_TOKEN=lab"
	var addrs []string
	for _, m := range machines {
		servers, addrs = append(servers, m.Start(t, automatic(t, "serve").WithEnv(token))), append(addrs, m.IPv4.String())
	}
	for _, server := range servers {
		server.WaitLine(t, "^listening on")
	}
	return servers, func(args ...string) testlab.Command {
		return automatic(t, append([]string{"mesh", "--json", "--hosts", strings.Join(addrs, ",")}, args...)...).WithEnv(token)
	}
}

// meshSixteen checks a healthy run, and then one with a host throttled and one killed under way.
func meshSixteen(t *testing.T, healthyMbps, slowMbps int, args ...string) {
	hosts := meshHosts(t, 16, healthyMbps)
	servers, mesh := meshServers(t, hosts)
	d := wantMesh(t, hosts[0].Run(t, mesh(args...)))
	if d.Rounds != 15 || len(d.Rails) != 1 || len(d.Rails[0].Paths) != 16*15 {
		t.Errorf("%d rounds on %d rails", d.Rounds, len(d.Rails))
	}
	// The rate is tbf's, less the headers. A busy machine can only lower it.
	if alone := d.Rails[0].Alone; healthyMbps > 0 && alone > 1.25*float64(healthyMbps)/1000 {
		t.Errorf("%v Gb/s through %d Mb/s", alone, healthyMbps)
	}

	slow, killed := hosts[5], hosts[11]
	slow.Throttle(t, slowMbps)
	run := hosts[0].Start(t, mesh(args...))
	run.WaitLine(t, "^measuring 240 paths")
	servers[11].Kill()
	wantMesh(t, run.Wait(t), "node-slow "+slow.IPv4.String(), "node-dead "+killed.IPv4.String())
}

func TestMeshNamesTheThrottledAndTheKilledOfSixteen(t *testing.T) {
	meshSixteen(t, meshHealthyMbps, meshSlowMbps, "-D", "35ms", "--timeout", "3s")
}

// meshRanks starts the ranks of a job on the hosts that are not nil.
func meshRanks(t *testing.T, hosts []*testlab.Machine, coordinator string, args ...string) (ranks []*testlab.Process) {
	t.Helper()
	for rank, host := range hosts {
		if ranks = append(ranks, nil); host != nil {
			cmd := automatic(t, append([]string{"mesh", "--json", "--nodes", fmt.Sprint(len(hosts)), "--coordinator", coordinator}, args...)...)
			ranks[rank] = host.Start(t, cmd.WithEnv(fmt.Sprint("JOB_COMPLETION_INDEX=", rank), fmt.Sprint("VERBENA_NODE_NAME=n", rank)))
		}
	}
	return ranks
}

func TestMeshGoesOnWhenRankZeroHangs(t *testing.T) {
	hosts := meshHosts(t, 4, meshHealthyMbps)
	leader := hosts[0].IPv4.String()
	ranks := meshRanks(t, hosts, leader, "-D", "170ms", "--timeout", "3s")
	ranks[0].WaitLine(t, "^measuring 12 paths")
	ranks[0].Signal(syscall.SIGSTOP)
	if d := wantMesh(t, ranks[1].Wait(t), "node-hung rank 0 ("+leader+")"); len(d.Rails[0].Paths) != 6 {
		t.Errorf("the others measured %d paths", len(d.Rails[0].Paths))
	}
	wantSuccess(t, ranks[2])
	wantSuccess(t, ranks[3])
}
