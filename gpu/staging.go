package gpu

import (
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/verbena-rdma/verbena"
)

// pinners keeps the memory of buffers that the program forgot to close from the
// garbage collector, while the driver has it locked.
var pinners sync.Map

// registerStaged pins Go's memory rather than have the driver allocate, so that the
// region's bytes never fault, as package verbena promises.
func (b *Buffer) registerStaged(owner registrar, access verbena.Access) (*verbena.Region, error) {
	ctx := b.device.ctx
	stream, err := ctx.NewStream()
	if err != nil {
		return nil, err
	}
	b.onClose(func() error { return ctx.DestroyStream(stream) })

	pages, err := wholePages(b.span.size)
	if err != nil {
		return nil, err
	}
	pinner := new(runtime.Pinner)
	pinner.Pin(&pages[0])
	pinners.Store(pinner, nil)
	b.onClose(func() error {
		pinner.Unpin()
		pinners.Delete(pinner)
		return nil
	})
	if err := ctx.Pin(pages); err != nil {
		return nil, err
	}
	b.onClose(func() error { return ctx.Unpin(pages) })

	host := pages[:b.span.size]
	region, err := owner.Register(host, access)
	if err == nil {
		b.host, b.stream = host, stream
	}
	return region, err
}

// wholePages returns pages that nothing else is in, as the driver pins a page only once.
func wholePages(size int) ([]byte, error) {
	page := os.Getpagesize()
	size = roundUp(size, page)
	// Unlike make, Alloc survives a size that cannot be had. A domain with no connection registers nothing.
	region, err := new(verbena.Domain).Alloc(size+page, verbena.LocalOnly)
	if err != nil {
		return nil, err
	}
	memory := region.Bytes()
	skip := -uintptr(unsafe.Pointer(&memory[0])) % uintptr(page)
	return memory[skip:][:size:size], nil
}
