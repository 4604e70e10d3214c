package run

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestNamingLoopbackListsIt(t *testing.T) {
	const listed = " VERBENA_DEVICES=*,verbena_lo"
	for _, c := range []struct{ env, command, want string }{
		{"A=1", "ib_write_bw 127.0.0.1", "A=1"},
		{"A=1", "ib_write_bw -d verbena_lo", "A=1" + listed},
		{"UCX_NET_DEVICES=verbena_lo:1", "mpirun", "UCX_NET_DEVICES=verbena_lo:1" + listed},
		{"A=1", "ib_write_bw -d verbena_lo_global", "A=1"},
		{"VERBENA_DEVICES=eth0", "ib_write_bw -d verbena_lo", "VERBENA_DEVICES=eth0"},
	} {
		got := expect.Value(ChooseDevices(strings.Fields(c.env), nil, strings.Fields(c.command)))(t)
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s %s: got %q, want %s", c.env, c.command, got, c.want)
		}
	}
}
