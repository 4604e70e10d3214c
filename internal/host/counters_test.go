package host_test

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

func firstCounters(t *testing.T, tree *hosttest.Tree) host.Counters {
	t.Helper()
	all, err := tree.Machine().Counters()
	if err != nil || len(all) == 0 {
		t.Fatalf("got %v, %v", all, err)
	}
	return all[0]
}

func count(n uint64) host.Counter { return host.Counter{Value: n, Known: true} }

func TestStandardCountersAreInWords(t *testing.T) {
	wantEqual(t, firstCounters(t, hosttest.New(hosttest.InfiniBand)), host.Counters{
		Device: "mlx5_0", Port: 1, State: host.StateActive,
		Bytes:   host.Traffic{Sent: count(4000), Received: count(8000)},
		Packets: host.Traffic{Sent: count(10), Received: count(20)},
		Errors:  map[string]host.Counter{"symbol_error": count(0), "link_downed": count(1), "out_of_buffer": count(0)},
	})
}

func TestRxeBorrowsItsInterfacesBytes(t *testing.T) {
	wantEqual(t, firstCounters(t, hosttest.New(hosttest.Rxe)), host.Counters{
		Device: "rxe0", Port: 1, State: host.StateActive,
		Bytes:   host.Traffic{Sent: count(5000), Received: count(6000), Interface: "eth0"},
		Packets: host.Traffic{Sent: count(30), Received: count(40)},
		Errors:  map[string]host.Counter{"rcvd_seq_err": count(0)},
	})
}

func TestCardDoesNotBorrowItsInterfacesBytes(t *testing.T) {
	tree := hosttest.New(hosttest.RoCE)
	tree.Write(hosttest.Interfaces+"enp175s0f0np0", hosttest.Files{"statistics/tx_bytes": "1"})
	wantEqual(t, firstCounters(t, tree).Bytes, host.Traffic{})

	tree.Write(hosttest.RoCEPort, hosttest.Files{"hw_counters/tx_bytes": "7", "hw_counters/rx_bytes": "8"})
	wantEqual(t, firstCounters(t, tree).Bytes, host.Traffic{Sent: count(7), Received: count(8)})
}

func TestCountersThatAreNotNumbersAreUnknown(t *testing.T) {
	wantEqual(t, firstCounters(t, hosttest.New(hosttest.Unplugged)),
		host.Counters{Device: "mlx4_0", Port: 1, State: host.StateDown, Errors: map[string]host.Counter{}})
}

func TestCountersSaturateAtTheirOwnWidth(t *testing.T) {
	tree := hosttest.New(hosttest.InfiniBand)
	tree.Write(hosttest.InfiniBandPort, hosttest.Files{
		"counters/port_xmit_data": "4294967295", "counters/port_rcv_data": "4294967296",
		"counters/link_downed": "255", "counters/symbol_error": "255", "hw_counters/out_of_buffer": "65535",
	})
	c := firstCounters(t, tree)
	wantEqual(t, []bool{c.Bytes.Sent.Saturated, c.Errors["link_downed"].Saturated}, []bool{true, true})
	wantEqual(t, []bool{c.Bytes.Received.Saturated, c.Errors["symbol_error"].Saturated, c.Errors["out_of_buffer"].Saturated},
		[]bool{false, false, false})
}
