//go:build linux && (amd64 || arm64) && !noverbs

package double_test

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
)

// deviceMemory returns host pages to stand in for a GPU's, and their address.
func deviceMemory(t *testing.T) (memory []byte, address uint64) {
	memory = expect.Value(syscall.Mmap(-1, 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON))(t)
	t.Cleanup(func() { expect.OK(t, syscall.Munmap(memory)) })
	return memory, uint64(uintptr(unsafe.Pointer(&memory[0])))
}

func TestDeviceMemoryServesCardsThatComeLater(t *testing.T) {
	memory, address := deviceMemory(t)
	w := double.New(t, double.ConnectX5)
	w.Host(ethernet("first", double.ConnectX5, "127.0.0.1"), ethernet("second", double.ConnectX5, "127.0.0.2"))
	domain := closing(t, new(verbena.Domain))
	region := expect.Value(domain.RegisterDeviceMemory(address, len(memory), verbena.RemoteWrite))(t)
	for _, host := range []string{"127.0.0.2", "127.0.0.1"} {
		a, b := connect(t, verbena.Config{}, listenAt(t, verbena.Config{Domain: domain}, host+":0"))
		remote := expect.Value(b.Remote(region))(t)
		expect.OK(t, a.Write(t.Context(), whole(filled(t, a, host, verbena.LocalOnly)), remote))
		if got := string(memory[:len(host)]); got != host {
			t.Errorf("through %s, the memory has %q", b.Info().Device, got)
		}
	}
}

func TestDeviceMemoryOnASoftConnection(t *testing.T) {
	memory, address := deviceMemory(t)
	double.Loopback(t, double.ConnectX5)
	domain := closing(t, new(verbena.Domain))
	register := func() *verbena.Region {
		return expect.Value(domain.RegisterDeviceMemory(address, len(memory), verbena.RemoteWrite))(t)
	}
	before := register()
	cfg := verbena.Config{Provider: verbena.ProviderSoft, NoRoCE: true, Domain: domain}
	ln := closing(t, expect.Value(cfg.Listen("127.0.0.1:0"))(t))
	a := closing(t, expect.Value(cfg.Dial(t.Context(), ln.Addr().String()))(t))
	b := closing(t, expect.Value(ln.Accept(expect.Within(t, patience)))(t))
	remote := expect.Value(b.Remote(filled(t, b, "room", verbena.RemoteWrite)))(t)
	good := verbena.Op{Kind: verbena.OpWrite, Local: whole(filled(t, a, "host", verbena.LocalOnly)), Remote: remote}

	for _, region := range []*verbena.Region{before, register()} {
		expect.Err(t, expect.ErrOf(a.Remote(region)), errors.ErrUnsupported, "soft provider")
		n, err := a.Post([]verbena.Op{good, {Kind: verbena.OpWrite, Local: region.Slice(0, 4), Remote: remote}})
		if expect.Err(t, err, errors.ErrUnsupported, "soft provider"); n != 1 {
			t.Fatalf("Post took %d operations", n)
		}
		collect(t, a, make([]verbena.Completion, 1))
		run(t, a, good)
		expect.OK(t, region.Close())
	}
}

func TestDeviceMemoryThatNoCardTakes(t *testing.T) {
	w := double.New(t, double.ConnectX5)
	domain := closing(t, new(verbena.Domain))
	w.Host()
	expect.Err(t, expect.ErrOf(domain.RegisterDeviceMemory(4096, 1, verbena.LocalOnly)), errors.ErrUnsupported, "this machine has none")
	w.Host(double.Card{Name: "unplugged", Profile: double.ConnectX5, Ports: []double.Port{{}}})
	expect.Err(t, expect.ErrOf(domain.RegisterDeviceMemory(4096, 1, verbena.LocalOnly)), errors.ErrUnsupported, "unplugged is down")
	w.Host(ethernet("card", double.ConnectX5, "127.0.0.1"))
	expect.Err(t, expect.ErrOf(domain.RegisterDMABUF(0, 0, 1, verbena.LocalOnly)), errors.ErrUnsupported, "DMA-BUF")

	expect.Err(t, expect.ErrOf(domain.RegisterDeviceMemory(0, 1, verbena.LocalOnly)), verbena.ErrInvalid)
	expect.Err(t, expect.ErrOf(domain.RegisterDMABUF(-1, 0, 1, verbena.LocalOnly)), verbena.ErrInvalid)
	expect.OK(t, domain.Close())
	expect.Err(t, expect.ErrOf(domain.RegisterDeviceMemory(4096, 1, verbena.LocalOnly)), verbena.ErrClosed)
}

// Each registration counts against the limit on locked memory.
func TestHostMemoryWaitsForAConnection(t *testing.T) {
	memory, address := deviceMemory(t)
	w := double.Loopback(t, double.ConnectX5)
	var registered atomic.Int32
	w.OnCommand(func(verb string) {
		if verb == "ibv_reg_mr" {
			registered.Add(1)
		}
	})
	domain := closing(t, new(verbena.Domain))
	expect.Value(domain.RegisterDeviceMemory(address, len(memory), verbena.LocalOnly))(t)
	host := expect.Value(domain.Alloc(1, verbena.RemoteRead))(t)
	if n := registered.Load(); n != 1 {
		t.Errorf("%d registrations", n)
	}
	a, b := connect(t, verbena.Config{Domain: domain}, listenAt(t, verbena.Config{}, "127.0.0.1:0"))
	remote := expect.Value(b.Remote(filled(t, b, "x", verbena.RemoteWrite)))(t)
	run(t, a, verbena.Op{Kind: verbena.OpWrite, Local: whole(host), Remote: remote})
}
