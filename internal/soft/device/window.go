package device

import (
	"slices"

	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

// A WindowType is a kind of memory window, with verbs' number.
type WindowType uint8

// The kinds of window.
const (
	// Type1 serves every queue pair of its domain, and ends by being bound again.
	Type1 WindowType = 1
	// Type2 is IBTA's type 2B. It serves the queue pair that bound it, until it is invalidated.
	Type2 WindowType = 2
)

// A window's key is its index and then a tag, which each bind chooses (ibv_inc_rkey(3)).
const tagBits = 8

// A Window lends peers a part of a region, under a key and with rights of its own.
//
// Each bind makes an MR of that part, which is revoked and never changed. So a queue pair
// resolves a window as it does a region, and notices its end at the next packet.
type Window struct {
	pd   *PD
	kind WindowType

	// Guarded by PD.mu.
	key  uint32
	view *MR // the latest that it was bound to; nil before the first
	// ending has the earlier views whose end a local operation is still waiting for.
	ending []*MR
}

// A loan is what makes an MR the view of a window.
type loan struct {
	window *Window
	region *MR
	only   *QP // nil for type 1
}

// serves reports whether r may use the view. A window's key is no local key.
func (l *loan) serves(r *resolver) bool { return r.forPeer && (l.only == nil || l.only == r.qp) }

// NewWindow returns a window that is not bound.
func (pd *PD) NewWindow(kind WindowType) (*Window, error) {
	if kind != Type1 && kind != Type2 {
		return nil, invalid("a memory window is of type 1 or 2")
	}
	w := &Window{pd: pd, kind: kind}
	pd.mu.Lock()
	defer pd.mu.Unlock()
	for !pd.indexIsFree(w.key >> tagBits) {
		w.key = uint32(roceudp.Random())
	}
	pd.windows[w.key>>tagBits] = w
	return w, nil
}

// indexIsFree reports whether a new window could take every tag under index.
func (pd *PD) indexIsFree(index uint32) bool {
	for tag := range uint32(1 << tagBits) {
		if pd.regions[index<<tagBits|tag] != nil {
			return false
		}
	}
	return index != 0 && pd.windows[index] == nil
}

// RKey returns the window's present key.
func (w *Window) RKey() uint32 {
	w.pd.mu.RLock()
	defer w.pd.mu.RUnlock()
	return w.key
}

// Close returns once no peer can use the window.
func (w *Window) Close() error {
	pd := w.pd
	pd.mu.Lock()
	if pd.windows[w.key>>tagBits] == w {
		delete(pd.windows, w.key>>tagBits)
	}
	views := append(slices.Clone(w.ending), w.unbind())
	pd.mu.Unlock()
	for _, view := range views {
		if view != nil {
			_ = view.Close() // never fails
		}
	}
	return nil
}

// awaitEnd returns once no shard is using a view that has been unbound.
func (w *Window) awaitEnd(view *MR) {
	_ = view.Close()
	w.pd.mu.Lock()
	defer w.pd.mu.Unlock()
	w.ending = slices.DeleteFunc(w.ending, func(other *MR) bool { return other == view })
}

func (w *Window) bound() bool { return w.view != nil && !w.view.revoked.Load() }

// unbind returns the latest view, through which another shard may still be copying a packet. PD.mu is held.
func (w *Window) unbind() *MR {
	if w.bound() {
		w.view.revoked.Store(true)
		delete(w.pd.regions, w.view.key)
		delete(w.view.loan.region.windows, w)
	}
	return w.view
}

// HasWindows reports whether a window is bound to the region. Verbs then refuses to
// deregister it (IBTA 10.6.7.2.6). Close unbinds them.
func (mr *MR) HasWindows() bool {
	mr.pd.mu.RLock()
	defer mr.pd.mu.RUnlock()
	return len(mr.windows) > 0
}

// A Binding is the operands of [work.BindWindow].
type Binding struct {
	WindowKey    uint32 // any that the window has had
	NewKey       uint32 // only its tag counts
	RegionKey    uint32
	Addr, Length uint64 // in the region; a length of zero only unbinds
	Access       work.Access
}

// Put stores b in the fields that other operations use for their operands.
func (b Binding) Put(r *work.Request) {
	const tag = 1<<tagBits - 1
	r.RKey, r.Imm = b.WindowKey&^tag|b.NewKey&tag, b.RegionKey
	r.RemoteAddr, r.Value, r.Compare = b.Addr, b.Length, uint64(b.Access)
}

func bindingOf(r *work.Request) Binding {
	return Binding{WindowKey: r.RKey, NewKey: r.RKey, RegionKey: r.Imm, Addr: r.RemoteAddr, Length: r.Value, Access: work.Access(r.Compare)}
}

// bind has the rules of rxe_check_bind_mw in rxe_mw.c. It returns the view that has ended,
// if there is one. After a failure the window is as it was.
func (pd *PD) bind(qp *QP, b Binding) (ended *MR, status work.Status) {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	w, region := pd.windows[b.WindowKey>>tagBits], pd.regions[b.RegionKey]
	switch {
	case w == nil,
		w.kind == Type1 && b.Access&work.ZeroBased != 0,
		w.kind == Type2 && (w.bound() || b.Length == 0),
		b.Length > 0 && (region == nil || !region.mayLend(b)):
		return nil, work.WindowBind
	}
	if ended = w.unbind(); ended != nil && ended.usedBeyond(qp) {
		w.ending = append(w.ending, ended)
	}
	if w.key = b.NewKey; b.Length == 0 {
		return ended, work.Success
	}
	w.view = &MR{
		pd: pd, key: w.key, buf: region.buf[b.Addr-region.addr:][:b.Length], addr: b.Addr,
		access: b.Access & remoteRights, loan: &loan{window: w, region: region},
	}
	if b.Access&work.ZeroBased != 0 {
		w.view.addr = 0
	}
	if w.kind == Type2 {
		w.view.loan.only = qp
	}
	if region.windows == nil {
		region.windows = make(map[*Window]struct{})
	}
	pd.regions[w.key], region.windows[w] = w.view, struct{}{}
	return ended, work.Success
}

// mayLend reports whether the region allows binding (IBTA C10-73), is writable if the window
// is (C10-74), and holds all of it (C10-75). A view has no right to bind.
func (mr *MR) mayLend(b Binding) bool {
	need := work.BindWindows
	if b.Access&(work.RemoteWrite|work.RemoteAtomic) != 0 {
		need |= work.LocalWrite
	}
	offset, size := b.Addr-mr.addr, uint64(len(mr.buf))
	return mr.access&need == need && !mr.revoked.Load() && offset <= size && b.Length <= size-offset
}

// invalidate frees the window with that key, which must be of type 2 (IBTA o10-37.2.26). It
// returns the view that has ended, if there is one.
func (pd *PD) invalidate(key uint32) (ended *MR, status work.Status) {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	w := pd.windows[key>>tagBits]
	if w == nil || w.key != key || w.kind != Type2 {
		return nil, work.LocalOperation
	}
	return w.unbind(), work.Success
}

// invalidateForPeer frees the type 2 window of a view, unless it has been bound again since.
func (pd *PD) invalidateForPeer(view *MR) bool {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	w := view.loan.window
	return w.kind == Type2 && !view.revoked.Load() && w.unbind() == view
}

// A localRunner is a connection whose send queue takes the operations that send nothing.
type localRunner interface{ FinishLocal() }

// RunLocal implements [work.LocalHost]. The completion promises that the old key has stopped
// working, so it waits for the other queue pairs that have used it. Their shards cannot be
// locked under ours.
func (c *rcService) RunLocal(r *work.Request) (status work.Status, finished bool) {
	var ended *MR
	if r.Op == work.BindWindow {
		ended, status = c.qp.pd.bind(c.qp, bindingOf(r))
	} else {
		ended, status = c.qp.pd.invalidate(r.Imm)
	}
	if ended == nil || !ended.usedBeyond(c.qp) {
		return status, true
	}
	go func() {
		ended.loan.window.awaitEnd(ended)
		s := c.Lock()
		c.conn.(localRunner).FinishLocal()
		s.TransmitAndUnlock()
		s.HandOver()
	}()
	return status, false
}
