//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"testing"

	"github.com/ebitengine/purego"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

const nullDepth = 64

// nullQP returns a connected queue pair whose driver takes everything and does nothing.
func nullQP(t testing.TB) *queuePair {
	t.Helper()
	if err := loadVerbs(); err != nil {
		t.Skip(err)
	}
	// For two different addresses this is a C function that only returns 0.
	nothing, err := purego.Dlsym(purego.RTLD_DEFAULT, "pthread_equal")
	if err != nil {
		t.Fatal(err)
	}
	p := &port{
		adapter: &adapter{name: "null", context: &abi.Context{PostSend: nothing, PostRecv: nothing}},
		limits:  provider.Limits{Atomics: true, Immediates: true},
	}
	cq := &completionQueue{port: p, polled: cArray[abi.WC](pollBatch), poll: call{function: nothing}}
	qp := &queuePair{
		port: p, serial: 1, number: 17, sendCQ: cq, recvCQ: cq, maxInline: 64, connected: true,
		cfg: provider.QPConfig{SendDepth: nullDepth, RecvDepth: nullDepth, MaxSegments: 4},
	}
	cq.qps = map[uint32]*queuePair{qp.serial: qp}
	qp.makeQueues()
	queryQP := verbs.queryQP
	verbs.queryQP = func(*abi.QP, *abi.QPAttr, int32, *abi.QPInitAttr) int32 { return -1 }
	t.Cleanup(func() {
		verbs.queryQP = queryQP
		cq.mu.Lock()
		defer cq.mu.Unlock()
		cq.closed = true
		qp.sends.free()
		qp.recvs.free()
		freeArray(cq.polled)
	})
	return qp
}
