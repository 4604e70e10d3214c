//go:build interop && interop_full

package interop

import (
	"strings"
	"testing"
)

func TestGPUDirectPathInFull(t *testing.T) {
	guest := lab.Guest(t)
	address := guest.IPv4.String()
	guest.MustRun(t, withStandInGPU(t, gpuDriverTests(t, "TestDriverOneSided|TestDriverRefusals", "-gpu", "0", "-address", address, "-path", "peermem"), "mapped"))

	startServer(t, guest, withStandInGPU(t, automatic(t, "serve", "--allow-gpu"), "mapped unordered"))
	bench := automatic(t, "bench", address, "--gpu", "0", "--remote-gpu", "1", "--verify", "-n", "20", "-s", "4K", "-t", "4")
	output := guest.MustRun(t, withStandInGPU(t, bench, "geforce"))
	wantText(t, output, "client GPU 0 (Stand-in GPU) by path staged: the driver offers no GPUDirect RDMA",
		"server GPU 1 (Stand-in GPU) by path peermem with flushes: no dmabuf: ")
	if strings.Count(output, "yes\n") != 2 {
		t.Errorf("want write and read verified, got\n%s", output)
	}
}
