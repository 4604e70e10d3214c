//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestRetryPolicyGivesUpAtAboutThePatience(t *testing.T) {
	for patience := 100 * time.Millisecond; patience < 10*time.Hour; patience += patience / 7 {
		ackTimeout, retries := (&adapter{quirks: quirks{software: true}}).retryPolicy(patience, handAckTimeout)
		total := time.Duration(retries+1) * (ackTimeUnit << ackTimeout)
		if retries < 3 || retries > 6 || total < patience*7/8 || total > patience*8/7 {
			t.Errorf("%v: timeout %d and %d retries take %v", patience, ackTimeout, retries, total)
		}
		ackTimeout, retries = new(adapter).retryPolicy(patience, 0)
		if total := maxTries * (ackTimeUnit << ackTimeout); retries != 7 || total < patience*3/4 || total > patience*3/2 {
			t.Errorf("%v on a card: timeout %d and %d retries take %v", patience, ackTimeout, retries, total)
		}
	}
}

func TestAProbeThatTheDeviceNeverEndsIsOverdue(t *testing.T) {
	for _, behindWork := range []bool{false, true} {
		qp := nullQP(t)
		if behindWork {
			qp.sends.posted.Push(posted{})
		}
		qp.probe()
		checks := 1
		for ; !qp.probeOverdue() && checks < 10*checksPerTimeout; checks++ {
		}
		if overdue := checks < 2*checksPerTimeout; checks <= checksPerTimeout || overdue == behindWork {
			t.Errorf("behind other work: %v; it waited %d checks", behindWork, checks)
		}
	}
}

// On iWARP only the probe makes TCP notice a peer that dies while it answers. siw completes it first.
func TestAProbeMayOvertakeARead(t *testing.T) {
	qp := nullQP(t)
	qp.port.iwarp = true
	expect.Value(qp.PostSend([]provider.SendRequest{{Request: work.Request{ID: 7, Op: work.Read, Flags: work.Signaled}}}))(t)
	read := qp.sends.chain[0].ID
	if qp.probe(); !qp.keepalive.probing {
		t.Fatal("no probe was posted")
	}
	completeLater(qp, 0, abi.WC{ID: qp.sends.chain[0].ID}, abi.WC{ID: read})
	done := make([]work.Completion, 1)
	if n := qp.sendCQ.Poll(done); n != 1 || done[0].ID != 7 || qp.keepalive.probing {
		t.Errorf("got %+v, want the read's completion", done[:n])
	}
}
