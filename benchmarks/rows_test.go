//go:build interop

package benchmarks

import (
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/benchmarks/report"
)

const kib, mib = 1 << 10, 1 << 20

// A row is named WORK/WIRE/BASELINE, and WORK ends in its place, unless that is loopback. Its ratio is ours over the baseline's.
type row struct {
	name           string
	ours, baseline measurement
	target         report.Target
}

// A goal is a row before it has our side.
type goal struct {
	name     string
	baseline measurement
	target   report.Target
}

var wires = []string{"roce", "direct"}

func allRows() []row {
	return slices.Concat(
		iwarpRows(loopback), iwarpRows(veth), streamRows(loopback), streamRows(veth), pathRows(),
		keyRows(loopback), keyRows(veth),
		bulkRows(), smallMessageRows(), hardshipRows(), copyRows(), runRows(), glooRows(), ringRows(), dotnetRows(),
		railRows(),
		guestRows(), siwRows(), diskRows(),
		pythonRows(),
		rshRows(),
	)
}

func bulkRows() (rows []row) {
	add := func(j job, ucxTest string, timesUCX float64, limit measurement, ofLimit float64) {
		rows = append(rows, onBothWires(j,
			goal{"tuned-ucx", tunedUCX(loopback, ucxTest, j.size, gbps), report.AtLeast(timesUCX)},
			goal{"ceiling", limit, report.AtLeast(ofLimit)})...)
	}
	limit, limit1024 := udpCeiling("MTU 4096", "-mtu 4096", gbps), udpCeiling("MTU 1024", "-mtu 1024", gbps)
	for _, size := range []int{64 * kib, mib} {
		write, read := bulk("write", size), bulk("read", size)
		add(write, "ucp_put_bw", 2, limit, 0.8)
		add(read, "ucp_get", 2, limit, 0.8)
		for _, j := range []job{write, read} {
			j.name, j.mtu = j.name+"-mtu1024", 1024
			add(j, "ucp_put_bw", 1.5, limit1024, 0.65)
		}
	}
	add(bulk("send", 64*kib), "tag_bw", 1, limit, 0.8)
	return rows
}

// Both sides of a send's ratio are half a round trip, and both of an atomic's a whole one.
func smallMessageRows() []row {
	rate := job{name: "write-64B-rate", op: "write", size: 64, unit: millionRate, place: loopback}
	deep := rate
	deep.name, deep.flags = "write-64B-rate-deep", "-t 1024" // as many in flight as the ceiling has
	ofCeiling := goal{"ceiling", udpCeiling("64B", "-mtu 64", millionRate), report.AtLeast(0.5)}
	return slices.Concat(
		onBothWires(job{name: "send-latency", op: "send", size: 8, unit: micros, place: loopback},
			goal{"tuned-ucx", tunedUCX(loopback, "tag_lat", 8, micros), report.AtMost(0.8)},
			goal{"libfabric-tcp", libfabric("tcp", "tcp", "msg", 8), report.Below(1)},
			goal{"libfabric-udp", libfabric("udp", "udp;ofi_rxd", "rdm", 8), report.Below(1)},
			goal{"ceiling", udpCeiling("latency", "-latency", micros), report.AtMost(1.25)}),
		onBothWires(job{name: "fetch-add-latency", op: "atomic", size: 8, unit: micros, place: loopback},
			goal{"tuned-ucx", tunedUCX(loopback, "ucp_fadd", 8, micros), report.AtMost(0.9)}),
		onBothWires(rate, goal{"tuned-ucx", tunedUCX(loopback, "ucp_put_bw", 64, millionRate), report.AtLeast(10)}, ofCeiling),
		onBothWires(deep, ofCeiling),
	)
}

// hardshipRows are 64 KiB writes with loss, with small socket buffers, and on many connections; and huge writes.
func hardshipRows() []row {
	plain := bulk("write", 64*kib)
	lossy, cramped, crowded := plain, plain, plain
	lossy.name, lossy.place, lossy.mtu = "lossy", lossyLink, 1024
	cramped.name, cramped.env = "small-buffer", []string{"VERBENA_UDP=buffer=212992"}
	// At the default depth 8 GiB would be in flight, and draining it would take seconds.
	crowded.name, crowded.flags = "1000-connections", "-q 1000 -t 2"

	whole, tenth := bulk("write", 1024*mib), bulk("write", 102*mib)
	whole.flags, tenth.flags = "-t 1", "-t 1"

	rows := onBothWires(lossy,
		goal{"bbr", plainTCP(lossyLink, "bbr", lossy.size), report.AtLeast(0.5)},
		goal{"cubic", plainTCP(lossyLink, "cubic", lossy.size), report.Above(1)})
	for _, wire := range wires {
		rows = append(rows,
			goal{"default", plain.onSoft(wire), report.AtLeast(0.8)}.row(cramped.name, wire, cramped.onSoft(wire)),
			goal{"one", plain.onSoft(wire), report.AtLeast(0.7)}.row(crowded.name, wire, crowded.onSoft(wire)),
			goal{"tenth", tenth.onSoft(wire), report.AtLeast(1)}.row(whole.name, wire, whole.onSoft(wire)))
	}
	return rows
}

func guestRows() []row {
	write := job{name: "guest-write-64K", op: "write", size: 64 * kib, unit: gbps, place: guests}
	send := job{name: "guest-send-latency", op: "send", size: 8, unit: micros, place: guests}
	rxeWrite, rxeSend := kernelWriteBandwidth(guests, write.size), kernelSendLatency(guests, send.size)
	return slices.Concat(
		onBothWires(write, goal{"rxe", rxeWrite, report.Above(1)}),
		[]row{goal{"rxe", rxeWrite, report.AtLeast(0.9)}.row(write.name, "verbs", write.onVerbs())},
		onBothWires(send, goal{"rxe", rxeSend, report.Below(1)}),
		[]row{goal{"rxe", rxeSend, report.AtMost(1.2)}.row(send.name, "verbs", send.onVerbs())},
	)
}

// siwRows compare the soft provider with the kernel's own iWARP.
func siwRows() []row {
	write := job{name: "guest-write-64K", op: "write", size: 64 * kib, unit: gbps, place: guestsWithSIW}
	send := job{name: "guest-send-latency", op: "send", size: 8, unit: micros, place: guestsWithSIW}
	return slices.Concat(
		onDefaultWire(write, goal{"siw", kernelWriteBandwidth(guestsWithSIW, write.size), report.Above(1)}),
		onDefaultWire(send, goal{"siw", kernelSendLatency(guestsWithSIW, send.size), report.Below(1)}),
	)
}

func bulk(op string, size int) job {
	return job{name: op + "-" + sizeName(size), op: op, size: size, unit: gbps, place: loopback}
}

func onBothWires(j job, goals ...goal) (rows []row) {
	for _, wire := range wires {
		for _, g := range goals {
			rows = append(rows, g.row(j.name, wire, j.onSoft(wire)))
		}
	}
	return rows
}

func (g goal) row(work, variant string, ours measurement) row {
	return row{work + "/" + variant + "/" + g.name, ours, g.baseline, g.target}
}

func sizeName(size int) string {
	switch {
	case size%mib == 0:
		return fmt.Sprint(size/mib, "M")
	case size%kib == 0:
		return fmt.Sprint(size/kib, "K")
	}
	return fmt.Sprint(size, "B")
}
