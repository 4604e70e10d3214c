//go:build interop

package interop

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
)

// NCCL cannot run without a GPU, so a program of ours imitates its use of verbs. That it
// runs on rxe too shows that it asks nothing of a device that only ours gives.
func TestRunImitationOfNCCL(t *testing.T) {
	// As NCCL does, it finds libibverbs only by dlopen.
	program := lab.BuildC(t, "testdata/verbs/nccl.c", "-pthread", "-Wl,--as-needed")
	host, other, guest := lab.Host(t), lab.Host(t), lab.Guest(t)
	for _, c := range []struct {
		verbsEnds
		flag string
	}{
		{verbsEnds{"two hosts", host, other}, ""},
		{verbsEnds{"inline FIFO", host, other}, "inline"},
		{verbsEnds{"rxe receives", guest, host}, ""},
		{verbsEnds{"rxe sends", host, guest}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			receive := verbsCommand(t, c.server, fmt.Sprint(program, " receive ", pingpongPort, " ", c.flag))
			receiver := startListening(t, c.server, receive, pingpongPort)
			c.client.MustRun(t, verbsCommand(t, c.client, fmt.Sprint(program, " send ", pingpongPort, " ", c.server.IPv4)))
			got := receiver.Wait(t)
			if got.ExitCode != 0 {
				t.Fatal(got)
			}
			wantText(t, got.Stdout, "verified 768 requests")
			if c.server == host {
				wantText(t, got.Stdout, fmt.Sprintf("speed %.1f Gbps", devinfoSpeed(t, host.MustRun(t, lab.UnderRun(t, "ibv_devinfo", "-v")))))
			}
		})
	}
}

// devinfoSpeed returns the first port's speed in Gb/s, as rdma-core reads it from the port's attributes.
func devinfoSpeed(t *testing.T, devinfo string) float64 {
	t.Helper()
	found := regexp.MustCompile(`active_width:\s+(\d+)X.*\n\s+active_speed:\s+([\d.]+) Gbps`).FindStringSubmatch(devinfo)
	if found == nil {
		t.Fatalf("no width and speed in:\n%s", devinfo)
	}
	lanes, _ := strconv.ParseFloat(found[1], 64)
	each, _ := strconv.ParseFloat(found[2], 64)
	return lanes * each
}
