//go:build interop_full

package interop

import "testing"

func TestRunEveryProgram(t *testing.T) {
	var programs []verbsProgram
	for _, kind := range []string{"rc", "uc", "ud", "srq"} {
		programs = append(programs, pingpongProgram(kind, ""), pingpongProgram(kind, "-e"))
	}
	for _, op := range []string{"write", "read", "send", "atomic"} {
		programs = append(programs, perftestProgram(op+"_bw"), perftestProgram(op+"_lat"))
	}
	for _, ends := range allVerbsEnds(t) {
		for _, p := range programs {
			p.test(t, ends)
		}
	}
}

func TestRunEveryQperfTest(t *testing.T) {
	for _, ends := range allVerbsEnds(t) {
		testQperf(t, ends, "rc_bw", "rc_bi_bw", "rc_lat", "rc_rdma_read_bw", "rc_rdma_read_lat",
			"rc_rdma_write_bw", "rc_rdma_write_lat", "rc_rdma_write_poll_lat", "rc_compare_swap_mr", "rc_fetch_add_mr")
	}
}
