//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestWorkHasTheNumbersOfVerbs(t *testing.T) {
	for i, pair := range [][2]int{
		{int(work.Write), abi.IBV_WR_RDMA_WRITE},
		{int(work.WriteImm), abi.IBV_WR_RDMA_WRITE_WITH_IMM},
		{int(work.Send), abi.IBV_WR_SEND},
		{int(work.SendImm), abi.IBV_WR_SEND_WITH_IMM},
		{int(work.Read), abi.IBV_WR_RDMA_READ},
		{int(work.CompareSwap), abi.IBV_WR_ATOMIC_CMP_AND_SWP},
		{int(work.FetchAdd), abi.IBV_WR_ATOMIC_FETCH_AND_ADD},
		{int(work.SendInvalidate), abi.IBV_WR_SEND_WITH_INV},
		{int(work.Recv), abi.IBV_WC_RECV},
		{int(work.RecvWriteImm), abi.IBV_WC_RECV_RDMA_WITH_IMM},
		{int(work.Fence), abi.IBV_SEND_FENCE},
		{int(work.Signaled), abi.IBV_SEND_SIGNALED},
		{int(work.Inline), abi.IBV_SEND_INLINE},
		{int(work.LocalWrite), abi.IBV_ACCESS_LOCAL_WRITE},
		{int(work.RemoteWrite), abi.IBV_ACCESS_REMOTE_WRITE},
		{int(work.RemoteRead), abi.IBV_ACCESS_REMOTE_READ},
		{int(work.RemoteAtomic), abi.IBV_ACCESS_REMOTE_ATOMIC},
		{int(work.WithImm), abi.IBV_WC_WITH_IMM},
		{int(work.WithInvalidate), abi.IBV_WC_WITH_INV},
		{int(work.Success), abi.IBV_WC_SUCCESS},
		{int(work.LocalLength), abi.IBV_WC_LOC_LEN_ERR},
		{int(work.LocalProtection), abi.IBV_WC_LOC_PROT_ERR},
		{int(work.Flushed), abi.IBV_WC_WR_FLUSH_ERR},
		{int(work.BadResponse), abi.IBV_WC_BAD_RESP_ERR},
		{int(work.LocalAccess), abi.IBV_WC_LOC_ACCESS_ERR},
		{int(work.RemoteInvalidRequest), abi.IBV_WC_REM_INV_REQ_ERR},
		{int(work.RemoteAccess), abi.IBV_WC_REM_ACCESS_ERR},
		{int(work.RemoteOperation), abi.IBV_WC_REM_OP_ERR},
		{int(work.RetryExceeded), abi.IBV_WC_RETRY_EXC_ERR},
		{int(work.RNRRetryExceeded), abi.IBV_WC_RNR_RETRY_EXC_ERR},
	} {
		if pair[0] != pair[1] {
			t.Errorf("row %d: work has %d, and verbs %d", i, pair[0], pair[1])
		}
	}
}

func writes(n int) []provider.SendRequest {
	return slices.Repeat([]provider.SendRequest{{
		Request:  work.Request{Op: work.Write, Flags: work.Signaled | work.Inline},
		Segments: []provider.Segment{{Len: 8}},
	}}, n)
}

func TestOnlySmallHostMemoryGoesInline(t *testing.T) {
	qp := nullQP(t)
	batch := writes(4)
	batch[1].Segments = []provider.Segment{{Len: 64}, {Len: 1}}
	batch[2].Flags = work.Signaled
	batch[3].Op = work.Read
	if _, err := qp.PostSend(batch); err != nil {
		t.Fatal(err)
	}
	for i, wr := range qp.sends.chain[:len(batch)] {
		if inline := wr.Flags&abi.IBV_SEND_INLINE != 0; inline != (i == 0) {
			t.Errorf("request %d: inline is %v", i, inline)
		}
	}
}

func TestProbeTakesNoneOfTheDepth(t *testing.T) {
	qp := nullQP(t)
	qp.probe()
	if n, err := qp.PostSend(writes(nullDepth + 1)); n != nullDepth || !errors.Is(err, provider.ErrQueueFull) {
		t.Errorf("posted %d, %v; want %d and a full queue", n, err, nullDepth)
	}
}

func TestDriverRefusesPartOfABatch(t *testing.T) {
	qp := nullQP(t)
	qp.sends.post.function = purego.NewCallback(func(_, _ uintptr, refused *uintptr) uintptr {
		*refused = address(&qp.sends.chain[2])
		return uintptr(unix.EINVAL)
	})
	if n, err := qp.PostSend(writes(5)); n != 2 || !errors.Is(err, unix.EINVAL) || qp.outstandingSends() != 2 {
		t.Errorf("posted %d, %v, and %d are outstanding; want 2", n, err, qp.outstandingSends())
	}
}

// rxe and siw clear the pointer, and then return their doorbell's error.
func TestDriverFailsWithoutNamingARequest(t *testing.T) {
	qp := nullQP(t)
	qp.sends.post.function = purego.NewCallback(func(_, _ uintptr, refused *uintptr) uintptr {
		*refused = 0
		return uintptr(unix.ENOTCONN)
	})
	if n, err := qp.PostSend(writes(5)); n != 0 || !errors.Is(err, unix.ENOTCONN) {
		t.Errorf("posted %d, %v; want 0 and the driver's error", n, err)
	}
}

func TestWhatADeviceLacksIsNamed(t *testing.T) {
	qp := nullQP(t)
	qp.port.limits = provider.Limits{}
	for op, want := range map[work.Opcode]string{work.FetchAdd: "atomics", work.SendImm: "immediate data"} {
		_, err := qp.PostSend([]provider.SendRequest{{Request: work.Request{Op: op}}})
		if !errors.Is(err, errors.ErrUnsupported) || err.Error() != "unsupported operation: null has no "+want {
			t.Errorf("got %v, want one that names %s", err, want)
		}
	}
}

func TestTagsWrapAndSkipUnsignaledRequests(t *testing.T) {
	q := workQueue[abi.RecvWR]{oldest: 5<<32 | 0xfffffffc | recvTag}
	var last tag
	for id := range uint64(4) {
		last = q.nextTag()
		q.posted.Push(posted{id: id})
	}
	if got, ok := q.retire(last); !ok || got.id != 3 || q.posted.Len() != 0 || last != 5<<32|2|recvTag {
		t.Errorf("tag %#x retired %+v, %v, and left %d", last, got, ok, q.posted.Len())
	}
	if _, ok := q.retire(last); ok {
		t.Error("a request was retired twice")
	}
}

// completeLater makes the null device give one completion for each poll, after some empty polls.
func completeLater(qp *queuePair, emptyPolls int, completions ...abi.WC) {
	cq := qp.sendCQ
	cq.poll.function = purego.NewCallback(func() int32 {
		if emptyPolls--; emptyPolls >= 0 || len(completions) == 0 {
			return 0
		}
		cq.polled[0], completions = completions[0], completions[1:]
		return 1
	})
}

// postRun posts n writes with the IDs 1 to n, of which only the last is signaled.
func postRun(t *testing.T, qp *queuePair, n int) {
	t.Helper()
	batch := writes(n)
	for i := range batch {
		if batch[i].ID = uint64(i + 1); i < n-1 {
			batch[i].Flags &^= work.Signaled
		}
	}
	if _, err := qp.PostSend(batch); err != nil {
		t.Fatal(err)
	}
}

func TestOneCompletionFreesTheRoomOfARun(t *testing.T) {
	qp := nullQP(t)
	done := make([]work.Completion, 2)
	for range 3 {
		postRun(t, qp, nullDepth)
		for i, wr := range qp.sends.chain[:nullDepth] {
			if signaled := wr.Flags&abi.IBV_SEND_SIGNALED != 0; signaled != (i == nullDepth-1) {
				t.Fatalf("request %d: signaled is %v", i, signaled)
			}
		}
		completeLater(qp, 0, abi.WC{ID: qp.sends.chain[nullDepth-1].ID})
		qp.probe()
		if n := qp.sendCQ.Poll(done); n != 1 || done[0].ID != nullDepth || qp.outstandingSends() != 0 {
			t.Fatalf("got %+v, and %d are outstanding", done[:n], qp.outstandingSends())
		}
		completeLater(qp, 0, abi.WC{ID: qp.sends.chain[0].ID})
		if n := qp.sendCQ.Poll(done); n != 0 || qp.keepalive.probing {
			t.Fatalf("the probe's completion gave %+v, and probing is %v", done[:n], qp.keepalive.probing)
		}
	}
}

func TestALateFlushStillShowsWhatSucceeded(t *testing.T) {
	qp := nullQP(t)
	postRun(t, qp, 4)
	qp.err = provider.ErrFailedHere
	completeLater(qp, 10, abi.WC{ID: qp.sends.chain[2].ID, Status: abi.IBV_WC_WR_FLUSH_ERR})
	qp.awaitFlush(time.Minute, qp.hasUnsignaled)
	if held := &qp.sendCQ.held; held.Len() != 1 || held.At(0).ID != 3 || held.At(0).Status != work.Flushed {
		t.Errorf("%d completions were taken in, want the flush of request 3", held.Len())
	}
}

// BenchmarkOverhead is what the provider adds to a driver's own time: one call to
// post a batch, one to poll, and the accounting of each completion.
func BenchmarkOverhead(b *testing.B) {
	for _, size := range []int{1, 16, 64} {
		b.Run(fmt.Sprintf("batch=%d", size), func(b *testing.B) {
			qp := nullQP(b)
			batch, done := writes(size), make([]work.Completion, size+1)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := qp.PostSend(batch); err != nil {
					b.Fatal(err)
				}
				qp.sendCQ.Poll(done)
				for i := range size {
					qp.complete(qp.sendCQ, &abi.WC{ID: qp.sends.chain[i].ID}, &done[i])
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/request")
		})
	}
}

// siw completes a send ahead of an earlier READ, which would then pass for finished.
func TestOnSIWEverythingWaitsForARead(t *testing.T) {
	qp := nullQP(t)
	qp.port.iwarp, qp.port.quirks = true, quirksByVendor[0x626d74]
	batch := writes(3)
	batch[0].Op, batch[0].Flags = work.Read, 0
	if n, err := qp.PostSend(batch); n != 3 || err != nil || qp.sends.posted.Len() != 1 || qp.outstandingSends() != 3 {
		t.Fatalf("posted %d, %v, of which the device has %d", n, err, qp.sends.posted.Len())
	}
	qp.sendCQ.mu.Lock()
	completeLater(qp, 0, abi.WC{ID: uint64(qp.sends.oldest)})
	qp.sendCQ.mu.Unlock()
	if n := qp.sendCQ.Poll(make([]work.Completion, 1)); n != 0 {
		t.Error("the unsignaled READ gave a completion")
	}
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.sends.posted.Len() != 2 || len(qp.fenced.requests) != 0 {
		t.Errorf("after the READ, the device has %d requests", qp.sends.posted.Len())
	}
}

func TestReleaseOfTheLibrary(t *testing.T) {
	irdma := quirksByVendor[0x8086]
	for mappings, faulty := range map[string]bool{
		"7f10 r-xp /usr/lib/x86_64-linux-gnu/libibverbs.so.1.14.39.0\n7f20 r-xp /usr/lib/libc.so.6": true,
		"/usr/lib64/libibverbs.so.1.14.39.3": false, "/usr/lib64/libibverbs.so.1.14.44.0": false, "/opt/lib/libibverbs.so.1": false,
	} {
		if err := irdma.noSendImm("irdma0", releaseIn(mappings)); (err != nil) != faulty {
			t.Errorf("%q: %v", mappings, err)
		}
	}
}

func TestWhichDriversCopyReceives(t *testing.T) {
	const connectX, rxe = 0x02c9, 0xffffff
	for setting, want := range map[string]int{"": 64, "1": 64, "0": 0} {
		t.Setenv("MLX5_SCATTER_TO_CQE", setting)
		if got := quirksByVendor[connectX].copiedReceive(); got != want || quirksByVendor[rxe].copiedReceive() != 0 {
			t.Errorf("MLX5_SCATTER_TO_CQE=%s: %d bytes on a ConnectX, want %d; or some on rxe", setting, got, want)
		}
	}
}
