package bulk

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// vanished returns a region of a file that has been emptied since.
func (p *Peer) vanished(t *testing.T) *Region {
	file := expect.Value(os.Create(filepath.Join(t.TempDir(), "file")))(t)
	defer file.Close()
	expect.OK(t, file.Truncate(mib))
	mapped := expect.Value(unix.Mmap(int(file.Fd()), 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))(t)
	region := expect.Value(p.engine.Register(mapped, readWrite))(t)
	t.Cleanup(func() {
		expect.OK(t, region.Close())
		expect.OK(t, unix.Munmap(mapped))
	})
	expect.OK(t, file.Truncate(0))
	return region
}

func TestMemoryThatVanishesFailsOnlyItsTransfer(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 2})
	gone, near, far := r.far.vanished(t), r.near.alloc(t, mib), r.far.alloc(t, mib)
	expect.Err(t, r.near.Write(t.Context(), whole(near, gone), nil), verbena.ErrAccess)
	expect.Err(t, r.near.Read(t.Context(), whole(near, gone), nil), verbena.ErrAccess)
	expect.Err(t, r.far.Write(t.Context(), whole(gone, near), nil), verbena.ErrProtocol)
	expect.Err(t, r.far.Read(t.Context(), whole(gone, near), nil), verbena.ErrProtocol)
	randomize(near.Bytes(), 1)
	expect.OK(t, r.near.Write(t.Context(), whole(near, far), nil))
	wantSame(t, "afterwards", far, near)
}

func TestMemoryThatVanishesSparesTransfersThatRunBesideIt(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 1})
	gone, near, far := r.far.vanished(t), r.near.alloc(t, 64*kib), r.far.alloc(t, 64*kib)
	for _, start := range []func() (*Transfer, error){
		func() (*Transfer, error) { return r.near.StartWrite(t.Context(), whole(near, far), nil) },
		func() (*Transfer, error) { return r.near.StartRead(t.Context(), whole(near, far), nil) },
		func() (*Transfer, error) { return r.far.StartWrite(t.Context(), whole(far, near), nil) },
	} {
		sound := expect.Value(start())(t)
		expect.Err(t, r.near.Write(t.Context(), whole(near, gone), nil), verbena.ErrAccess)
		expect.OK(t, sound.Wait())
	}
}
