//go:build interop

package benchmarks

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
)

// tunedUCX is UCX on TCP: left to choose, it would use shared memory. Its segments are larger than
// the default 8 KiB, which makes bulk transfers two or three times as fast. Small messages
// and latency are the same with either.
func tunedUCX(at place, test string, size int, u unit) measurement {
	device := "eth0"
	if at.network == ownLoopback {
		device = "lo"
	}
	env := []string{"UCX_TLS=tcp", "UCX_NET_DEVICES=" + device, "UCX_TCP_TX_SEG_SIZE=128k", "UCX_TCP_RX_SEG_SIZE=128k"}
	flags, messagesPerIteration := "", 1
	switch {
	case test == "ucp_get":
		flags = "-O 16" // by default one read is in flight, which is ten times slower
	case test == "ucp_put_bw" && u == gbps:
		flags = fmt.Sprint("-O ", max(1, mib/size)) // more than 1 MiB in flight slows it, up to fivefold
	case test == "tag_lat":
		messagesPerIteration = 2
	}
	pilot := min(5000, max(100, 64*mib/size))
	run := paced(pilot, messagesPerIteration, func(t *testing.T, p pair, iterations int) output.Figures {
		port := freshPort()
		p.startTCPServer(t, command("ucx_perftest", "-p %d", port).WithEnv(env...), port)
		return p.runClient(t, command("ucx_perftest", "%s -p %d -t %s -s %d -n %d -w %d -f -v %s",
			p.address, port, test, size, iterations, iterations/10, flags).WithEnv(env...), output.UCX)
	})
	return measurement{fmt.Sprintf("tuned UCX %s %s%s", test, sizeName(size), at.suffix), u, at, run}
}

func libfabric(name, provider, endpoint string, size int) measurement {
	run := paced(1000, 2, func(t *testing.T, p pair, iterations int) output.Figures {
		port := freshPort()
		flags := fmt.Sprintf("-p %s -e %s -d lo -S %d -I %d", provider, endpoint, size, iterations)
		p.startTCPServer(t, command("fi_pingpong", "%s -B %d", flags, port), port)
		return p.runClient(t, command("fi_pingpong", "%s -P %d %s", flags, port, p.address), output.Libfabric)
	})
	return measurement{"libfabric " + name + " (mean)", micros, loopback, run}
}

// plainTCP is one iperf3 stream, which makes a system call for each size bytes. It cannot run for less than a second.
func plainTCP(at place, congestion string, size int) measurement {
	name := fmt.Sprintf("iperf3 %s %s%s", congestion, sizeName(size), at.suffix)
	return measurement{name, gbps, at, func(t *testing.T, p pair) output.Figures {
		port := freshPort()
		p.startTCPServer(t, command("iperf3", "-s -1 -p %d", port), port)
		return p.runClient(t, command("iperf3", "-c %s -p %d -C %s -l %d -t %.0f --json",
			p.address, port, congestion, size, max(1, at.duration().Seconds())), output.Iperf)
	}}
}

// iperf uses the congestion control of its place.
func iperf(at place) measurement {
	return measurement{"iperf3 path" + at.suffix, gbps, at, func(t *testing.T, p pair) output.Figures {
		port := freshPort()
		p.startTCPServer(t, command("iperf3", "-s -1 -p %d", port), port)
		client := command("iperf3", "-c %s -p %d -t %.0f --json", p.address, port, at.duration().Seconds())
		return p.runClient(t, client, func(text string) (output.Figures, error) {
			if !regexp.MustCompile(`"sender_tcp_congestion":\s*"` + at.congestion + `"`).MatchString(text) {
				return output.Figures{}, fmt.Errorf("it did not use %s", at.congestion)
			}
			return output.Iperf(text)
		})
	}}
}

// tcpCeiling does the job's messages, whatever their operation. Its latency is that of 8 bytes.
func tcpCeiling(like job) measurement {
	name, flags := sizeName(like.size), fmt.Sprint("-size ", like.size)
	if like.unit == micros {
		name, flags = "latency", "-latency"
	}
	return measurement{"TCP ceiling " + name + like.place.suffix, like.unit, like.place, func(t *testing.T, p pair) output.Figures {
		program, address := lab.Build(t, "./benchmarks/ceiling"), fmt.Sprint(p.address, ":", freshPort())
		p.server.Start(t, command(program, "-listen %s %s", address, flags)).WaitLine(t, "^listening")
		return p.runClient(t, command(program, "-dial %s -duration %v %s", address, like.place.duration(), flags), output.Ceiling)
	}}
}

func udpCeiling(name, flags string, u unit) measurement {
	return measurement{"UDP ceiling " + name, u, loopback, func(t *testing.T, p pair) output.Figures {
		program := lab.Build(t, "./benchmarks/ceiling")
		return p.runClient(t, command(program, "-duration %v %s", loopback.duration(), flags), output.Ceiling)
	}}
}

// paced fits a peer that only counts iterations to the common duration, by its rate in the run
// before. The first is a pilot, whose figures are dropped.
func paced(pilot, messagesPerIteration int, run func(*testing.T, pair, int) output.Figures) func(*testing.T, pair) output.Figures {
	var last output.Figures
	return func(t *testing.T, p pair) output.Figures {
		if last.MsgPerSecond == 0 {
			last = run(t, p, pilot)
		}
		iterations := int(last.MsgPerSecond*loopback.duration().Seconds()) / messagesPerIteration
		last = run(t, p, max(iterations, pilot))
		return last
	}
}

var portsUsed int

// freshPort avoids the last server's port, which TIME_WAIT may hold. It stays below the ephemeral ones.
func freshPort() int {
	portsUsed++
	return 20000 + portsUsed%10000
}
