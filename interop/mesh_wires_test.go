//go:build interop && unix

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// wantWires takes the wires of all paths that name one, in alphabetical order.
func (d meshDocument) wantWires(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, p := range d.Rails[0].Paths {
		if p.Wire != "" && !slices.Contains(got, p.Wire) {
			got = append(got, p.Wire)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the paths used %q, want %q", got, want)
	}
}

var quickMesh = []string{"-D", "20ms", "--timeout", "2s", "--threshold", "10"}

func TestMeshNamesItsWire(t *testing.T) {
	hosts := meshHosts(t, 4, meshHealthyMbps)
	_, mesh := meshServers(t, hosts)
	run := func(t *testing.T, args ...string) testlab.Result {
		return hosts[0].Run(t, mesh(append(args, quickMesh...)...))
	}
	for asked, want := range map[string]string{"auto": "iwarp", "iwarp": "iwarp", "direct": "direct", "roce": "roce"} {
		t.Run(asked, func(t *testing.T) { wantMesh(t, run(t, "--wire", asked)).wantWires(t, want) })
	}
	t.Run("no UDP at a node", func(t *testing.T) {
		hosts[3].BlockUDP(t, defaultPort)
		wantMesh(t, run(t), "udp-unreachable "+hosts[3].IPv4.String()).wantWires(t, "iwarp")
	})
	t.Run("no TCP on a link", func(t *testing.T) {
		hosts[2].OnPacketsTo(t, fmt.Sprintf("ip saddr %v meta l4proto tcp drop", hosts[1].IPv4))
		wantMesh(t, run(t), fmt.Sprintf("tcp-unreachable %v <-> %v", hosts[1].IPv4, hosts[2].IPv4)).wantWires(t, "direct", "iwarp")
	})
}

func TestMeshRanksTakeEachWire(t *testing.T) {
	for asked, want := range map[string]string{"auto": "iwarp", "iwarp": "iwarp", "roce": "roce"} {
		t.Run(asked, func(t *testing.T) {
			hosts := meshHosts(t, 2, meshHealthyMbps)
			ranks := meshRanks(t, hosts, hosts[0].IPv4.String(), append([]string{"--wire", asked}, quickMesh...)...)
			wantMesh(t, ranks[0].Wait(t)).wantWires(t, want)
			wantSuccess(t, ranks[1])
		})
	}
}

func TestMeshWithTheRelease(t *testing.T) {
	const token = "VERBENA_TOKEN=lab"
	released, current := lab.BuildRevision(t, release), lab.Build(t, "./cmd/verbena")
	hosts := meshHosts(t, 3, meshHealthyMbps)
	var addrs []string
	for i, build := range []string{current, current, released} {
		startServer(t, hosts[i], testlab.Cmd(build, "serve").AsNobody().WithEnv(token))
		addrs = append(addrs, hosts[i].IPv4.String())
	}
	run := func(build string, args ...string) testlab.Result {
		args = slices.Concat([]string{"mesh", "--json", "--hosts", strings.Join(addrs, ",")}, quickMesh, args)
		return hosts[0].Run(t, testlab.Cmd(build, args...).AsNobody().WithEnv(token))
	}
	wantMesh(t, run(released))
	wantMesh(t, run(current)).wantWires(t, "direct")
	wantMesh(t, run(current, "--wire", "iwarp"), "wire-unavailable "+addrs[2]).wantWires(t, "iwarp")
}
