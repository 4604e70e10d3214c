//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ebitengine/purego"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// CountPosts puts a counter between every queue that exists and its driver. It
// counts the calls that carry a program's work, which a probe's does not.
func CountPosts() (sends, recvs *atomic.Int32) {
	sends, recvs = new(atomic.Int32), new(atomic.Int32)
	for _, qp := range queuePairs() {
		qp.mu.Lock()
		count(&qp.sends.post, sends, func() bool { return qp.sends.chain[0].NumSGE > 0 })
		count(&qp.recvs.post, recvs, func() bool { return true })
		qp.mu.Unlock()
	}
	return sends, recvs
}

func count(c *call, calls *atomic.Int32, counts func() bool) {
	driver := *c
	c.function = purego.NewCallback(func() int32 {
		if counts() {
			calls.Add(1)
		}
		return driver.do()
	})
}

// TrafficClasses asks the device for that of every queue pair.
func TrafficClasses() (classes []uint8) {
	for _, qp := range queuePairs() {
		var attr abi.QPAttr
		verbs.queryQP(qp.raw, &attr, abi.IBV_QP_AV, new(abi.QPInitAttr))
		classes = append(classes, attr.TrafficClass)
	}
	return classes
}

func queuePairs() (qps []*queuePair) {
	adapters.Lock()
	defer adapters.Unlock()
	for _, a := range adapters.byName {
		a.locked(func() { qps = slices.AppendSeq(qps, maps.Keys(a.qps)) })
	}
	return qps
}
