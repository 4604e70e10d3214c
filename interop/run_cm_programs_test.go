//go:build interop

package interop

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestRunRping(t *testing.T) { eachCMPairing(t, cmPairings, cmRping(4)) }

func cmRping(ip ipVersion, flags ...string) func(t *testing.T, server, client cmEnd) {
	return func(t *testing.T, server, client cmEnd) {
		common := append([]string{"-a", ip.of(server.Machine).String(), "-S", "60000", "-C", strconv.Itoa(pings), "-V"}, flags...)
		serving := server.serve(t, defaultPort, "rping", append(common, "-s")...)
		output := client.MustRun(t, client.command(t, "rping", append(common, "-c", "-v")...))
		if n := strings.Count(output, "ping data: "); n != pings {
			t.Errorf("rping validated %d pings, want %d", n, pings)
		}
		wantServed(t, serving)
	}
}

func TestRunRpingWithVerbenasOwnTools(t *testing.T) {
	host, other := cmEnd{Machine: lab.Host(t)}, lab.Host(t)
	serving := host.serve(t, defaultPort, "rping", "-s", "-a", host.IPv4.String())
	wantText(t, other.MustRun(t, ping(t, host.IPv4, 64)), "wire direct", allVerified)
	serving.WaitLine(t, "DISCONNECT EVENT")

	startServer(t, other, soft(t, "serve"))
	wantText(t, host.MustRun(t, host.command(t, "rping", "-c", "-a", other.IPv4.String(), "-C", "3", "-V", "-v")), "rdma-ping-2")
}

// Only the first server has UDP 4791, and the clients have nothing of their own.
func TestRunManyRpingsOnOneAddress(t *testing.T) {
	host := cmEnd{Machine: lab.Host(t)}
	var all []*testlab.Process
	for _, role := range []string{"-s", "-c"} {
		for port := 7001; port <= 7003; port++ {
			args := []string{role, "-a", host.IPv4.String(), "-p", strconv.Itoa(port), "-C", "200", "-V"}
			all = append(all, host.Start(t, host.command(t, "rping", args...)))
			if role == "-s" {
				waitForUDP(t, host.Machine, port)
			}
		}
	}
	for _, p := range all {
		wantServed(t, p)
	}
}

func TestRunRdmaServerAndClient(t *testing.T) {
	eachCMPairing(t, cmPairings, func(t *testing.T, server, client cmEnd) {
		serving := server.serve(t, 7471, "rdma_server")
		wantText(t, client.MustRun(t, client.command(t, "rdma_client", "-s", server.IPv4.String())), "rdma_client: end 0")
		wantText(t, wantServed(t, serving), "rdma_server: end 0")
	})
}

func TestRunUdaddy(t *testing.T) {
	udaddy := func(t *testing.T, server, client cmEnd, address string) {
		serving := server.serve(t, 7174, "udaddy", "-c", "3")
		dialing := client.command(t, "udaddy", "-c", "3", "-s", address).WithTimeout(programTimeout)
		wantText(t, client.MustRun(t, dialing), "data transfers complete")
		wantText(t, wantServed(t, serving), "data transfers complete")
	}
	eachCMPairing(t, cmPairings, func(t *testing.T, server, client cmEnd) { udaddy(t, server, client, server.IPv4.String()) })
	t.Run("loopback", func(t *testing.T) {
		server, client := cmOneAddress.ends(t)
		udaddy(t, server, client, "127.0.0.1")
	})
}

var cmPerftests = []string{
	"ib_write_bw", "ib_write_lat", "ib_read_bw", "ib_read_lat", "ib_send_bw", "ib_send_lat", "ib_atomic_bw", "ib_atomic_lat",
}

func TestRunPerftestWithTheCM(t *testing.T) {
	for _, tool := range []string{"ib_write_bw", "ib_read_lat"} {
		t.Run(tool, func(t *testing.T) { eachCMPairing(t, []cmPairing{cmOneAddress}, cmPerftest(tool)) })
	}
}

// cmPerftestRow matches the results: the size, the iterations, and figures.
var cmPerftestRow = regexp.MustCompile(`(?m)^ *\d+ +200 +\d+\.\d+ +\d+\.\d+`)

func cmPerftest(tool string) func(t *testing.T, server, client cmEnd) {
	return func(t *testing.T, server, client cmEnd) {
		serving := server.serve(t, 18515, tool, "-R", "-F", "-n", "200")
		output := client.MustRun(t, client.command(t, tool, "-R", "-F", "-n", "200", server.IPv4.String()))
		if !cmPerftestRow.MatchString(output) {
			t.Errorf("no results in:\n%s", output)
		}
		wantServed(t, serving)
	}
}

func TestRunLibfabricConnectedEndpoints(t *testing.T) {
	const port = "47600"
	host, other := cmEnd{Machine: lab.Host(t)}, cmEnd{Machine: lab.Host(t)}
	common := []string{"-p", "verbs", "-e", "msg", "-I", "20", "-S", "1024", "-c"}
	server := host.Start(t, host.command(t, "fi_pingpong", append(common, "-B", port)...))
	host.MustRun(t, testlab.Shell("until ss -Hltn sport = :"+port+" | grep -q .; do sleep 0.02; done"))
	wantText(t, other.MustRun(t, other.command(t, "fi_pingpong", append(common, "-P", port, host.IPv4.String())...)), "=20")
	wantServed(t, server)
}

func TestRunFio(t *testing.T) { eachCMPairing(t, []cmPairing{cmOneAddress}, cmFio("write")) }

func cmFio(verb string) func(t *testing.T, server, client cmEnd) {
	return func(t *testing.T, server, client cmEnd) {
		job := []string{"--name=job", "--ioengine=rdma", "--port=8998", "--bs=64k", "--size=8m"}
		// fio allows no RNR retries, so the server must have a receive posted for every block.
		serving := server.serve(t, 8998, "fio", append(job, "--rw=read", "--iodepth=128")...)
		output := client.MustRun(t, client.command(t, "fio", append(job, "--rw=write", "--iodepth=4", "--verb="+verb, "--hostname="+server.IPv4.String())...))
		wantText(t, output, "err= 0", "io=8192KiB")
		wantServed(t, serving)
	}
}
