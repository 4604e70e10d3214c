package bulk

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestMemoryThatVanishesFailsOnlyItsTransfer(t *testing.T) {
	file := expect.Value(os.Create(filepath.Join(t.TempDir(), "file")))(t)
	defer file.Close()
	expect.OK(t, file.Truncate(mib))
	mapped := expect.Value(unix.Mmap(int(file.Fd()), 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))(t)
	t.Cleanup(func() { expect.OK(t, unix.Munmap(mapped)) })
	r := onLoopback(t, Config{ConnsPerLink: 2})
	gone, near, far := expect.Value(r.far.engine.Register(mapped, readWrite))(t), r.near.alloc(t, mib), r.far.alloc(t, mib)
	expect.OK(t, file.Truncate(0))

	expect.Err(t, r.near.Write(t.Context(), whole(near, gone), nil), verbena.ErrAccess)
	expect.Err(t, r.near.Read(t.Context(), whole(near, gone), nil), verbena.ErrAccess)
	expect.Err(t, r.far.Write(t.Context(), whole(gone, near), nil), verbena.ErrProtocol)
	expect.Err(t, r.far.Read(t.Context(), whole(gone, near), nil), verbena.ErrProtocol)
	randomize(near.Bytes(), 1)
	expect.OK(t, r.near.Write(t.Context(), whole(near, far), nil))
	wantSame(t, "afterwards", far, near)
}
