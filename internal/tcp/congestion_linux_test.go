package tcp

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestWhenTheTunerLeavesBBR(t *testing.T) {
	// A look is clean (.), or has retransmissions (x), or the duplicates that earlier ones turned out to be (d), or
	// both (r). The answer marks the looks that leave BBR (C) and that return to it (B).
	for _, c := range []struct {
		name        string
		gbps, rttUs int
		looks, want string
	}{
		{"clean", 20, 50, "....", "C---"},
		{"slow", 1, 50, "....", "----"},
		{"long", 20, 5000, "....", "----"},
		{"lossy", 20, 50, "xxxx", "----"},
		{"reordering", 20, 50, "rrrr", "C---"},
		{"duplicates reported late", 20, 50, ".xdxdxd", "C------"},
		{"loss comes and goes", 20, 50, ".xx..xx....", "C-B-C-B---C"},
	} {
		var tuner congestionTuner
		info := unix.TCPInfo{Delivery_rate: uint64(c.gbps) * 1e9 / 8, Min_rtt: uint32(c.rttUs)}
		got := ""
		for _, look := range c.looks {
			info.Data_segs_out += 3000
			if look == 'x' || look == 'r' {
				info.Total_retrans += 30
			}
			if look == 'd' || look == 'r' {
				info.Dsack_dups += 30
			}
			switch changed := tuner.wantsChange(&info); {
			case !changed:
				got += "-"
			case tuner.leftBBR:
				got += "C"
			default:
				got += "B"
			}
		}
		if got != c.want {
			t.Errorf("%s: %s gives %s, want %s", c.name, c.looks, got, c.want)
		}
	}
}
