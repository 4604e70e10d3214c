//go:build interop

package benchmarks

import (
	"slices"

	"github.com/verbena-rdma/verbena/benchmarks/report"
)

// The sizes of the curve. One of them is no multiple of any packet's size.
var curveSizes = []int{kib, 2 * kib, 4 * kib, 5000, 8 * kib, 12 * kib, 16 * kib, 32 * kib, 64 * kib}

var ucxBandwidthTests = map[string]string{"write": "ucp_put_bw", "read": "ucp_get", "send": "tag_bw"}

// iwarpRows measure the default wire on a clean link.
func iwarpRows(at place) []row {
	return slices.Concat(curveRows(at), iwarpBulkRows(at), plainTCPRows(at), iwarpSmallRows(at), bbrRows(at.withBBR()))
}

// curveRows hold each size to the size before it too. A fall of more than a tenth is a dip.
func curveRows(at place) (rows []row) {
	for i, size := range curveSizes {
		write, ofCeiling := bulk("write", size).at(at), 0.7
		if size == 64*kib {
			ofCeiling = 0.85
		}
		rows = append(rows, bandwidthRows(write, 1.15, ofCeiling)...)
		if i > 0 {
			smaller := bulk("write", curveSizes[i-1]).at(at).byDefault()
			rows = append(rows, onDefaultWire(write, goal{"smaller", smaller, report.AtLeast(0.9)})...)
		}
	}
	return rows
}

// iwarpBulkRows leave 64 KiB writes to the curve.
func iwarpBulkRows(at place) []row {
	return slices.Concat(
		bandwidthRows(bulk("read", 64*kib).at(at), 1.15, 0.85),
		bandwidthRows(bulk("send", 64*kib).at(at), 1.15, 0.85),
		bandwidthRows(bulk("write", mib).at(at), 1, 0.9),
		bandwidthRows(bulk("read", mib).at(at), 1, 0.9),
	)
}

// plainTCPRows show what a program gains or loses by using the soft provider in place of a socket.
func plainTCPRows(at place) (rows []row) {
	for _, size := range []int{4 * kib, 64 * kib, mib} {
		rows = append(rows, onDefaultWire(bulk("write", size).at(at), goal{name: "iperf3", baseline: plainTCP(at, "cubic", size)})...)
	}
	return rows
}

func bandwidthRows(j job, timesUCX, ofCeiling float64) []row {
	return onDefaultWire(j,
		goal{"tuned-ucx", tunedUCX(j.place, ucxBandwidthTests[j.op], j.size, gbps), report.AtLeast(timesUCX)},
		goal{"ceiling", tcpCeiling(j), report.AtLeast(ofCeiling)})
}

// Both sides of a send's ratio are half a round trip, and both of an atomic's a whole one.
func iwarpSmallRows(at place) []row {
	send := job{name: "send-latency", op: "send", size: 8, unit: micros}.at(at)
	add := job{name: "fetch-add-latency", op: "atomic", size: 8, unit: micros}.at(at)
	rate := job{name: "write-64B-rate", op: "write", size: 64, unit: millionRate}.at(at)
	return slices.Concat(
		onDefaultWire(send,
			goal{"tuned-ucx", tunedUCX(at, "tag_lat", 8, micros), report.AtMost(0.95)},
			goal{"ceiling", tcpCeiling(send), report.AtMost(1.15)}),
		onDefaultWire(add, goal{"tuned-ucx", tunedUCX(at, "ucp_fadd", 8, micros), report.AtMost(0.95)}),
		onDefaultWire(rate,
			goal{"tuned-ucx", tunedUCX(at, "ucp_put_bw", 64, millionRate), report.AtLeast(20)},
			goal{"direct", rate.onSoft("direct"), report.Above(1)}),
	)
}

// bbrRows check that the default wire is no step back where BBR's pacing slows TCP.
func bbrRows(at place) (rows []row) {
	for _, j := range []job{bulk("write", 64*kib), bulk("read", 64*kib), bulk("send", 64*kib), bulk("write", mib), bulk("read", mib)} {
		j = j.at(at)
		rows = append(rows, onDefaultWire(j, goal{"direct", j.onSoft("direct"), report.AtLeast(1)})...)
	}
	return rows
}

func onDefaultWire(j job, goals ...goal) (rows []row) {
	for _, g := range goals {
		rows = append(rows, g.row(j.name, defaultWire, j.byDefault()))
	}
	return rows
}
