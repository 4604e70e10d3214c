package store

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// A fakeMedium can neither zero nor discard.
type fakeMedium struct {
	content []byte
	onWrite func(data []byte)
	onSync  func() error
}

func (m *fakeMedium) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(m.content).ReadAt(p, offset)
}

func (m *fakeMedium) tryCache(p []byte, offset int64, write bool) bool {
	if write {
		return copy(m.content[offset:], p) == len(p)
	}
	return copy(p, m.content[offset:]) == len(p)
}

func (m *fakeMedium) WriteAt(p []byte, offset int64) (int, error) {
	if m.onWrite != nil {
		m.onWrite(p)
	}
	return copy(m.content[offset:], p), nil
}

func (m *fakeMedium) sync() error                { return m.onSync() }
func (*fakeMedium) check() error                 { return nil }
func (*fakeMedium) abandon() error               { return nil }
func (*fakeMedium) Close() error                 { return nil }
func (*fakeMedium) zero(wire.Extent, bool) error { return errors.ErrUnsupported }
func (*fakeMedium) discard(wire.Extent) error    { return errors.ErrUnsupported }

func TestAStalledWriteCannotLandOnNewerData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stall := make(chan struct{})
		m := &fakeMedium{content: []byte("......"), onWrite: func(data []byte) {
			if data[0] == 'o' {
				<-stall
			}
		}}
		d, seen := newDisk("fake", wire.NamespaceInfo{}, m), make([]byte, 3)
		for _, call := range []func() error{
			func() error { return d.Write([]byte("old"), 0) },
			func() error { return d.Read(seen, 0) },
			func() error { return d.Write([]byte("NN"), 2) },
			func() error { return d.Write([]byte("L"), 3) }, // behind the last, though clear of the first
			func() error { return d.Write([]byte("xx"), 4) },
		} {
			go func() { expect.OK(t, call()) }()
			synctest.Wait()
		}
		if string(m.content) != "....xx" {
			t.Errorf("during the stall: %s", m.content)
		}
		if d.TryRead(make([]byte, 1), 3) || d.TryWrite([]byte("?"), 0) || !d.TryRead(make([]byte, 1), 4) {
			t.Error("a quick call must give up behind a write, and only there")
		}
		close(stall)
		synctest.Wait()
		if string(m.content) != "olNLxx" || string(seen) != "old" {
			t.Errorf("the disk holds %s, and the read saw %s", m.content, seen)
		}
	})
}

// A sync that is already running may have passed over the caller's write.
func TestSyncWaitsForOneThatBeginsAfterIt(t *testing.T) {
	began, finish := make(chan struct{}), make(chan error)
	d := newDisk("fake", wire.NamespaceInfo{}, &fakeMedium{onSync: func() error {
		began <- struct{}{}
		return <-finish
	}})
	results := make(chan error)
	go func() { results <- d.Sync() }()
	<-began
	const followers = 8
	for range followers {
		go func() { results <- d.Sync() }()
	}
	finish <- nil
	expect.OK(t, <-results)
	<-began
	broken := errors.New("broken")
	finish <- broken
	for range followers {
		if err := <-results; !errors.Is(err, broken) {
			t.Errorf("a sync that shared or followed a failure gave %v", err)
		}
	}
}

func TestAFailedSyncStaysFailed(t *testing.T) {
	broken := errors.New("broken")
	var once sync.Once
	m := &fakeMedium{content: []byte("data"), onSync: func() (err error) {
		once.Do(func() { err = broken })
		return err
	}}
	d, all := newDisk("fake", wire.NamespaceInfo{}, m), wire.Extent{Length: 4}
	for i, err := range []error{d.Sync(), d.Sync(), d.Write([]byte("more"), 0), d.Zero(all, false), d.Discard([]wire.Extent{all}), d.Close()} {
		if !errors.Is(err, broken) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	if d.TryWrite([]byte("more"), 0) {
		t.Error("a quick write succeeded")
	}
	saved := make([]byte, 4)
	if err := d.Read(saved, 0); err != nil || string(saved) != "data" || !d.Failed() {
		t.Errorf("read %q, %v; failed: %v", saved, err, d.Failed())
	}
}

func TestZeroWritesZerosIfItMust(t *testing.T) {
	const length = 2*len(zeros) + 512
	m := &fakeMedium{content: bytes.Repeat([]byte{1}, length+2)}
	d := newDisk("fake", wire.NamespaceInfo{}, m)
	expect.OK(t, d.Discard([]wire.Extent{{Length: 1}}))
	expect.OK(t, d.Zero(wire.Extent{Offset: 1, Length: int64(length)}, true))
	if !bytes.Equal(m.content, slices.Concat([]byte{1}, make([]byte, length), []byte{1})) {
		t.Error("the wrong bytes are zero")
	}
}
