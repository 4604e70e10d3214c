package gpu

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu/internal/cuda"
)

// A Path is a way between the network and GPU memory.
type Path string

const (
	// PathDMABUF has the card reach the GPU directly, through Linux's own buffer sharing.
	PathDMABUF Path = "dmabuf"
	// PathPeerMem has the card reach the GPU directly, through the module nvidia-peermem.
	PathPeerMem Path = "peermem"
	// PathStaged has the network use pinned host memory, which is copied to and from the GPU.
	PathStaged Path = "staged"
)

var allPaths = []Path{PathDMABUF, PathPeerMem, PathStaged}

// A Route is the path that a buffer took.
type Route struct {
	Path Path
	// Why says what ruled out each path that was tried first. It is empty if none was.
	Why string
	// Flush is whether the GPU needs a flush before kernels see what a card has written.
	Flush bool
}

// String returns the path, and why if there is a reason.
func (r Route) String() string {
	if r.Why == "" {
		return string(r.Path)
	}
	return fmt.Sprintf("%s (%s)", r.Path, r.Why)
}

// A registrar is the part of a connection or a domain that a buffer needs.
type registrar interface {
	Register(buf []byte, access verbena.Access) (*verbena.Region, error)
	RegisterDMABUF(fd, offset, length int, access verbena.Access) (*verbena.Region, error)
	RegisterDeviceMemory(address uint64, length int, access verbena.Access) (*verbena.Region, error)
}

// isSoft reports whether r is a connection on the soft provider. A domain has no one provider.
func isSoft(r registrar) bool {
	conn, ok := r.(*verbena.Conn)
	return ok && conn.Info().Provider == verbena.ProviderSoft
}

// abilities are what a GPU says of its support for RDMA.
type abilities struct{ rdma, dmabuf, ordered, flush bool }

func abilitiesOf(ctx cuda.Context) abilities {
	ask := func(attribute cuda.Attribute) int {
		value, err := ctx.Attribute(attribute)
		if err != nil {
			return 0 // a driver refuses the attributes that are newer than it
		}
		return value
	}
	return abilities{
		rdma:    ask(cuda.RDMASupported) != 0,
		dmabuf:  ask(cuda.DMABUFSupported) != 0,
		ordered: ask(cuda.WritesOrdering) >= cuda.OrderedForOwner,
		flush:   ask(cuda.FlushOptions)&cuda.FlushByHost != 0,
	}
}

// connect registers the buffer by the first of its device's paths that works.
func (b *Buffer) connect(owner registrar, access verbena.Access) error {
	d := b.device
	var reasons []string
	paths := d.paths
	if paths[0] != PathStaged {
		if obstacle := b.prepareDirect(owner); obstacle != nil {
			reasons = append(reasons, obstacle.Error())
			paths = slices.DeleteFunc(slices.Clone(paths), func(path Path) bool { return path != PathStaged })
		}
	}
	for _, path := range paths {
		steps := len(b.undo)
		region, err := b.register(path, owner, access)
		if err == nil {
			b.region = region
			b.route = Route{Path: path, Why: strings.Join(reasons, "; "), Flush: path != PathStaged && !d.can.ordered}
			return nil
		}
		_ = b.unwind(steps)
		if errors.Is(err, verbena.ErrInvalid) || errors.Is(err, verbena.ErrClosed) {
			return err // no other path would do better
		}
		if path == PathStaged {
			return fmt.Errorf("stage %d bytes for GPU %d in host memory: %w", b.span.size, d.index, err)
		}
		reasons = append(reasons, fmt.Sprintf("no %s: %v", path, err))
	}
	return fmt.Errorf("%w: GPU %d may not stage through host memory, and cannot be reached directly: %s",
		errors.ErrUnsupported, d.index, strings.Join(reasons, "; "))
}

// prepareDirect readies the memory for a card, or returns what rules out both direct paths.
func (b *Buffer) prepareDirect(owner registrar) error {
	d := b.device
	switch {
	case isSoft(owner):
		return errors.New("the soft provider moves data with the CPU, which cannot reach GPU memory")
	case !d.can.rdma:
		return fmt.Errorf("the driver offers no GPUDirect RDMA on the %s", d.Name())
	case !d.can.ordered && !d.can.flush:
		return fmt.Errorf("the %s neither orders a card's writes nor can flush them", d.Name())
	case b.managed:
		return errors.New("managed memory moves, so a card cannot reach it: allocate with cudaMalloc")
	}
	// Or a cudaMemcpy could return before its bytes are there for the card to read.
	// Memory from cuMemMap does not have the setting.
	if err := d.ctx.SyncMemops(b.span.start); cuda.ResultOf(err) != cuda.NotSupported {
		return err
	}
	return nil
}

func (b *Buffer) register(path Path, owner registrar, access verbena.Access) (*verbena.Region, error) {
	switch path {
	case PathDMABUF:
		return b.registerDMABUF(owner, access)
	case PathPeerMem:
		return owner.RegisterDeviceMemory(b.span.start, b.span.size, access)
	}
	return b.registerStaged(owner, access)
}

func (b *Buffer) registerDMABUF(owner registrar, access verbena.Access) (*verbena.Region, error) {
	ctx := b.device.ctx
	if !b.device.can.dmabuf {
		return nil, errors.New("the GPU's driver offers none, as it needs NVIDIA's open kernel modules and Linux 5.12")
	}
	pages := b.span.widened(os.Getpagesize())
	fd, err := ctx.Export(pages.start, pages.size)
	if err != nil {
		return nil, err
	}
	b.onClose(func() error { return ctx.CloseExport(fd) })
	return owner.RegisterDMABUF(fd, int(b.span.start-pages.start), b.span.size, access)
}
