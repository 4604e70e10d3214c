package device

import (
	"bytes"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// lendAll returns a type 1 window, its region, and the request that binds it to all of memory.
func (p *program) lendAll(memory []byte) (*Window, *MR, provider.SendRequest) {
	p.Helper()
	mr, err := p.pd.Register(memory, 0, work.LocalWrite|work.BindWindows)
	p.must(err)
	w, err := p.pd.NewWindow(Type1)
	p.must(err)
	bind := signaled(1, work.BindWindow, nil)
	Binding{WindowKey: w.RKey(), RegionKey: mr.LKey(), Length: uint64(len(memory)), Access: remoteRights}.Put(&bind.Request)
	return w, mr, bind
}

// The window is used on one shard and ended on another, under a stream of long transfers. The
// race detector sees any access to its memory after that.
func TestWindowEndsUnderTraffic(t *testing.T) {
	for name, op := range map[string]work.Opcode{"write": work.Write, "read": work.Read} {
		for _, ending := range []string{"rebind", "close the window", "close the region"} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				a, b := twoPrograms(t)
				qa, _ := connectPrograms(a, b)
				b.cq = NewCQ(func() {})
				_, binder := connectPrograms(a, b)
				lent := make([]byte, len(a.memory))
				w, mr, bind := b.lendAll(lent)
				b.send(binder, bind)
				b.want(1, work.Success)

				transfer := signaled(2, op, a.at(0, len(lent)))
				transfer.RKey = w.RKey()
				a.send(qa, transfer)
				a.want(2, work.Success)
				a.send(qa, transfer, transfer, transfer, transfer, transfer, transfer)
				switch ending {
				case "rebind":
					bind.RKey++
					b.send(binder, bind)
					b.want(1, work.Success)
				case "close the window":
					b.must(w.Close())
				default:
					b.must(mr.Close())
				}
				private := bytes.Repeat([]byte{42}, len(lent))
				copy(lent, private)

				a.send(qa, transfer)
				a.eventually("the refusal", func() bool { return qa.Err() != nil })
				if !bytes.Equal(lent, private) || bytes.Contains(a.memory, private[:1]) {
					t.Error("the peer reached the memory after the window had ended")
				}
			})
		}
	}
}

// usedOnAnotherShard returns a window of b's that binder has bound, and that a has written through user.
func usedOnAnotherShard(a, b *program) (user, binder *QP, w *Window, bind provider.SendRequest) {
	qa, user := connectPrograms(a, b)
	b.cq = NewCQ(func() {})
	_, binder = connectPrograms(a, b)
	if user.rc.Load().shard.Load() == binder.rc.Load().shard.Load() {
		b.Skip("needs two cores")
	}
	w, _, bind = b.lendAll(make([]byte, 8))
	b.send(binder, bind)
	b.want(1, work.Success)
	write := signaled(2, work.Write, a.at(0, 8))
	write.RKey = w.RKey()
	a.send(qa, write)
	a.want(2, work.Success)
	return user, binder, w, bind
}

func TestRebindWaitsForOtherShards(t *testing.T) {
	a, b := twoPrograms(t)
	user, binder, _, bind := usedOnAnotherShard(a, b)
	func() {
		defer user.rc.Load().Lock().Unlock() // as if it were placing a packet
		b.send(binder, bind)
		time.Sleep(5 * time.Millisecond)
		b.wantNothing()
	}()
	b.want(1, work.Success)
}

func TestRegionsAndWindowsShareNoKey(t *testing.T) {
	a, _ := twoPrograms(t)
	other := a.device.NewPD()
	w, err := other.NewWindow(Type2)
	a.must(err)
	if a.pd.indexIsFree(a.mr.RKey() >> tagBits) {
		t.Error("a window could take a region's key")
	}
	if mr := other.add(&MR{key: w.RKey() ^ 1}); mr.RKey()>>tagBits == w.RKey()>>tagBits {
		t.Error("a region took a key that the window could be bound with")
	}
}

// The window has a new view by then, which nobody has used.
func TestWindowCloseWaitsForAnUnfinishedRebind(t *testing.T) {
	a, b := twoPrograms(t)
	user, binder, w, bind := usedOnAnotherShard(a, b)
	closed := make(chan error, 1)
	func() {
		defer user.rc.Load().Lock().Unlock() // as if it were placing a packet
		b.send(binder, bind)
		go func() { closed <- w.Close() }()
		if time.Sleep(50 * time.Millisecond); len(closed) > 0 {
			t.Error("Close returned while a peer could still be using the window")
		}
	}()
	b.must(<-closed)
}

func TestQueuePairEndsDuringARebind(t *testing.T) {
	for name, end := range map[string]func(*QP) error{
		"reset": func(qp *QP) error { return qp.Modify(Attr{State: Reset}, SetState) },
		"close": (*QP).Close,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := twoPrograms(t)
			user, binder, w, bind := usedOnAnotherShard(a, b)
			old, ended := binder.rc.Load(), make(chan error, 1)
			func() {
				defer user.rc.Load().Lock().Unlock()
				b.send(binder, bind)
				go func() { ended <- end(binder) }()
				for !old.failed() {
					time.Sleep(time.Millisecond)
				}
			}()
			b.must(<-ended)
			b.must(w.Close())
			time.Sleep(5 * time.Millisecond)
			b.wantNothing()
		})
	}
}
