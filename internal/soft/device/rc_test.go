package device

import (
	"errors"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

func TestProgramsShareAddresses(t *testing.T) {
	needManyLoopbacks(t)
	a, b := twoPrograms(t)
	c, d := twoPrograms(t)
	all := []*program{a, b, c, d}
	for i, x := range all {
		for _, y := range all[i+1:] {
			qx, qy := connectPrograms(x, y)
			exchange(x, y, qx, qy)
			exchange(y, x, qy, qx)
			if port := x.network.sentTo.Load(); port != uint32(processPort(qy.Number())) {
				t.Errorf("the packets went to UDP port %d, not to the peer's process port", port)
			}
		}
	}
}

func TestProgramsOnIPv6(t *testing.T) {
	a, b := newProgram(t, udptest.IPv6Loopback(t)), newProgram(t, udptest.IPv6Loopback(t))
	qa, qb := connectPrograms(a, b)
	exchange(a, b, qa, qb)
}

func TestReadyToReceiveOnly(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := a.newQP(RC, nil), b.newQP(RC, nil)
	a.connect(qa, b.addr, qb.Number())
	b.must(qb.Modify(b.rtr(a.addr, qa.Number()), toRTR))
	if _, err := qb.PostSend([]provider.SendRequest{signaled(1, work.Send, nil)}); !errors.Is(err, ErrInvalid) {
		t.Errorf("sending in RTR: %v", err)
	}
	exchange(a, b, qa, qb)
	b.wantEvent(CommEstablished)
	b.must(qb.Modify(rts, toRTS))
	exchange(b, a, qb, qa)
	a.wantNothing()
	b.wantNothing()
}

func TestErrorFlushesAndResetDiscards(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	a.receive(qa, 1, a.at(0, 8))
	a.send(qa, provider.SendRequest{Request: work.Request{ID: 2, Op: work.Send}}) // b has no receive
	a.must(qa.Modify(Attr{State: Error}, SetState))
	a.want(2, work.Flushed)
	a.want(1, work.Flushed)
	a.receive(qa, 3, nil)
	a.want(3, work.Flushed)
	a.send(qa, signaled(4, work.Send, nil))
	a.want(4, work.Flushed)

	b.send(qb, signaled(5, work.Send, nil))
	a.must(qa.Modify(Attr{State: Reset}, SetState))
	b.must(qb.Modify(Attr{State: Reset}, SetState))
	b.wantNothing()

	// A new peer, since a packet of the old connection may still be on its way.
	c := newProgram(t, a.addr)
	qc := c.newQP(RC, nil)
	qb.Close()
	a.init(qa)
	a.connect(qa, c.addr, qc.Number())
	c.connect(qc, a.addr, qa.Number())
	exchange(c, a, qc, qa)
}

func TestSilenceFailsAfterTheRetries(t *testing.T) {
	t.Parallel()
	a, b := twoPrograms(t)
	qa, qb := a.newQP(RC, nil), b.newQP(RC, nil)
	a.must(qa.Modify(a.rtr(b.addr, qb.Number()), toRTR))
	impatient := rts
	impatient.Timeout, impatient.Retries = 8, 1
	a.must(qa.Modify(impatient, toRTS))
	a.send(qa, signaled(1, work.Send, nil), signaled(2, work.Send, nil))
	a.want(1, work.RetryExceeded)
	a.want(2, work.Flushed)
	if state := qa.Query().State; state != Error {
		t.Errorf("state %v", state)
	}
	a.wantNothing()
}

func TestRetryTime(t *testing.T) {
	if got := (&Attr{Timeout: 14, Retries: 7}).retryTime().Round(time.Millisecond); got != 2147*time.Millisecond {
		t.Errorf("the usual timeout and count give %v, want 8 times 4 times 67 ms", got)
	}
	if got := (&Attr{Timeout: 31, Retries: 7}).retryTime(); got < 24*time.Hour || got > (&Attr{}).retryTime() {
		t.Errorf("the longest timeout gives %v", got)
	}
}

func TestReceiverNotReadyCount(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := a.newQP(RC, nil), b.newQP(RC, nil)
	b.connect(qb, a.addr, qa.Number())
	a.must(qa.Modify(a.rtr(b.addr, qb.Number()), toRTR))
	twice := rts
	twice.RNRRetries = 2
	a.must(qa.Modify(twice, toRTS))
	a.send(qa, signaled(1, work.Send, nil))
	a.want(1, work.RNRRetryExceeded)
}

func TestQueuePairRights(t *testing.T) {
	for op, right := range map[work.Opcode]work.Access{
		work.Write: work.RemoteWrite, work.Read: work.RemoteRead, work.FetchAdd: work.RemoteAtomic,
	} {
		a, b := twoPrograms(t)
		qa, qb := connectPrograms(a, b)
		b.must(qb.Modify(Attr{Access: right}, SetAccess))
		a.send(qa, b.on(0, signaled(1, op, a.at(0, 8))))
		a.want(1, work.Success)
		b.must(qb.Modify(Attr{Access: everyRight &^ right}, SetAccess))
		a.send(qa, b.on(0, signaled(2, op, a.at(0, 8))))
		a.want(2, work.RemoteInvalidRequest)
		b.wantEvent(QPRequestError)
	}
}

func TestWrongAddressRaisesAnEvent(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	b.receive(qb, 2, nil)
	a.send(qa, b.on(-1, signaled(1, work.Write, a.at(0, 8))))
	a.want(1, work.RemoteAccess)
	b.wantEvent(QPAccessError)
	b.want(2, work.Flushed)
	a.wantNothing()
}

// inline returns a send whose segments are the parts' own addresses, with no key.
func inline(id uint64, parts ...[]byte) provider.SendRequest {
	s := provider.SendRequest{Request: work.Request{ID: id, Op: work.Send, Flags: work.Inline}}
	for _, part := range parts {
		s.Segments = append(s.Segments, provider.Segment{Addr: uint64(uintptr(unsafe.Pointer(&part[0]))), Len: uint32(len(part))})
	}
	return s
}

func TestInlineDataIsCopied(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	for round := range byte(3) {
		data := a.memory[:64]    // on the heap, where its address cannot change
		for i := range byte(8) { // they wait, as no receive is posted
			data[63] = 8*round + i
			s := inline(9, data[:3], data[3:])
			if i == 7 {
				s.Flags |= work.Signaled
			}
			a.send(qa, s)
		}
		if _, err := qa.PostSend([]provider.SendRequest{signaled(0, work.Send, nil)}); !errors.Is(err, provider.ErrQueueFull) {
			t.Fatalf("a ninth request: %v", err)
		}
		for i := range byte(8) {
			b.receive(qb, 1, b.at(0, 64))
			if got := b.want(1, work.Success); got.Len != 64 || b.memory[63] != 8*round+i {
				t.Fatalf("message %d has %d bytes and ends with %d", 8*round+i, got.Len, b.memory[63])
			}
		}
		a.want(9, work.Success)
		a.wantNothing()
	}
	tooLong := inline(0, a.memory[:65])
	if _, err := qa.PostSend([]provider.SendRequest{tooLong}); !errors.Is(err, ErrInvalid) {
		t.Errorf("65 inline bytes: %v", err)
	}
}

func TestBadTransitionsChangeNothing(t *testing.T) {
	a, _ := twoPrograms(t)
	qp := a.newQP(RC, nil)
	good := a.rtr(a.addr, qp.Number())
	narrow, nowhere := good, good
	narrow.MTU, nowhere.Address = 1000, Address{}
	for name, c := range map[string]struct {
		attr Attr
		mask Mask
		want error
	}{
		"skipping RTR":      {rts, toRTS, ErrInvalid},
		"no PSN":            {good, toRTR &^ SetRecvPSN, ErrInvalid},
		"a Q_Key":           {good, toRTR | SetQKey, ErrInvalid},
		"an odd MTU":        {narrow, toRTR, ErrInvalid},
		"no GID":            {nowhere, toRTR, ErrInvalid},
		"port 2":            {Attr{Port: 2}, SetPort, ErrInvalid},
		"an alternate path": {good, toRTR | setAlternatePath, provider.ErrUnsupported},
	} {
		before := qp.Query()
		if err := qp.Modify(c.attr, c.mask); !errors.Is(err, c.want) || qp.Query() != before {
			t.Errorf("%s: %v, leaving %+v", name, err, qp.Query())
		}
	}
}

func TestReliableWorkAllocatesNothing(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	receives := []provider.RecvRequest{{Segments: b.at(0, 2000)}}
	sends := []provider.SendRequest{
		b.on(4000, signaled(1, work.Write, a.at(0, 2000))), signaled(2, work.Send, a.at(0, 2000)),
		b.on(8000, signaled(3, work.Read, a.at(4000, 2000))), b.on(16000, signaled(4, work.FetchAdd, a.at(8000, 8))),
	}
	wantNoAllocations(a, b, len(sends), func() error {
		_, err := qb.PostRecv(receives)
		if err == nil {
			_, err = qa.PostSend(sends)
		}
		return err
	})
}

// wantNoAllocations repeats post, which gives a that many completions and b one.
func wantNoAllocations(a, b *program, sends int, post func() error) {
	a.Helper()
	done := make([]work.Completion, 8)
	round := func() {
		if err := post(); err != nil {
			a.Fatal(err)
		}
		for left, deadline := sends+1, time.Now().Add(20*time.Second); left > 0; runtime.Gosched() {
			n := a.cq.Poll(done)
			n += b.cq.Poll(done[n:])
			for i := range n {
				if done[i].Status != work.Success {
					a.Fatalf("work ended with %q", done[i].Status)
				}
			}
			if left -= n; time.Now().After(deadline) {
				a.Fatalf("still waiting for %d completions", left)
			}
		}
	}
	for range 100 { // queues grow to their size
		round()
	}
	if n := testing.AllocsPerRun(200, round); n != 0 {
		a.Errorf("posting and polling allocate %v times", n)
	}
}
