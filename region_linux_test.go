package verbena_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/memlimit"
)

// mapFile returns a shared mapping of a new file.
func mapFile(t *testing.T, size int) ([]byte, *os.File) {
	file := expect.Value(os.Create(filepath.Join(t.TempDir(), "mapped")))(t)
	expect.OK(t, file.Truncate(int64(size)))
	memory := expect.Value(unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))(t)
	t.Cleanup(func() { _, _ = unix.Munmap(memory), file.Close() })
	return memory, file
}

func TestRegisterRefusesUnusableMemory(t *testing.T) {
	client, _ := pair(t, direct(), direct())
	page := os.Getpagesize()
	for _, register := range []func([]byte, verbena.Access) (*verbena.Region, error){client.Register, new(verbena.Domain).Register} {
		memory, file := mapFile(t, 3*page)
		middle := memory[page : 2*page]
		expect.OK(t, expect.ErrOf(register(memory, everyRight)))

		expect.OK(t, unix.Mprotect(middle, unix.PROT_READ))
		for _, access := range []verbena.Access{verbena.LocalOnly, verbena.RemoteWrite, verbena.RemoteAtomic} {
			expect.Err(t, expect.ErrOf(register(memory, access)), verbena.ErrInvalid, "ReadOnly")
		}
		expect.OK(t, expect.ErrOf(register(memory[:page], everyRight)))
		expect.OK(t, expect.ErrOf(register(memory, verbena.ReadOnly|verbena.RemoteRead)))

		expect.OK(t, unix.Mprotect(middle, unix.PROT_NONE))
		expect.Err(t, expect.ErrOf(register(memory, verbena.ReadOnly)), syscall.EFAULT)

		expect.OK(t, unix.Mprotect(middle, unix.PROT_READ|unix.PROT_WRITE))
		expect.OK(t, file.Truncate(int64(2*page)))
		expect.Err(t, expect.ErrOf(register(memory, verbena.ReadOnly)), syscall.EFAULT, "file")
	}
}

func TestVanishedMappingEndsOnlyItsConnection(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		const size, kept = 256 << 10, 64 << 10
		// Each operation starts at an offset: past what is kept, or so that it fails partway.
		type use struct{ offset, length int }
		small, partway := use{kept, 8}, use{0, size}
		for name, c := range map[string]struct {
			kind        verbena.Kind
			use         use
			theirs      bool // the peer of the memory's owner posts the operation
			gathered    bool
			owner, peer error
		}{
			"peer writes":         {kind: verbena.OpWrite, use: small, theirs: true, owner: verbena.ErrAccess, peer: verbena.ErrAccess},
			"peer writes much":    {kind: verbena.OpWrite, use: partway, theirs: true, owner: verbena.ErrAccess, peer: verbena.ErrAccess},
			"peer reads":          {kind: verbena.OpRead, use: small, theirs: true, owner: verbena.ErrAccess, peer: verbena.ErrAccess},
			"peer reads much":     {kind: verbena.OpRead, use: partway, theirs: true, owner: verbena.ErrAccess, peer: verbena.ErrAccess},
			"peer adds":           {kind: verbena.OpFetchAdd, use: small, theirs: true, owner: verbena.ErrAccess, peer: verbena.ErrAccess},
			"peer swaps":          {kind: verbena.OpCompareSwap, use: small, theirs: true, owner: verbena.ErrAccess, peer: verbena.ErrAccess},
			"peer sends":          {kind: verbena.OpSend, use: partway, theirs: true, owner: verbena.ErrProtocol, peer: verbena.ErrProtocol},
			"source":              {kind: verbena.OpWrite, use: small, owner: verbena.ErrProtocol},
			"large source":        {kind: verbena.OpWrite, use: partway, owner: verbena.ErrProtocol},
			"gathered source":     {kind: verbena.OpWrite, use: small, gathered: true, owner: verbena.ErrProtocol},
			"target of a read":    {kind: verbena.OpRead, use: partway, owner: verbena.ErrProtocol},
			"result of an atomic": {kind: verbena.OpFetchAdd, use: small, owner: verbena.ErrProtocol},
		} {
			for how, vanish := range map[string]func([]byte, *os.File) error{
				"truncated": func(_ []byte, file *os.File) error { return file.Truncate(kept) },
				"protected": func(memory []byte, _ *os.File) error { return unix.Mprotect(memory[kept:], unix.PROT_NONE) },
			} {
				t.Run(name+"/"+how, func(t *testing.T) {
					memory, file := mapFile(t, size)
					ln := listen(t, base, anyPort)
					bystander, bystanderPeer := dial(t, base, ln.Addr().String()), accept(t, ln)
					var region *verbena.Region
					cfg := base
					cfg.Setup = func(owner *verbena.Conn) (err error) {
						if region, err = owner.Register(memory, everyRight); err == nil {
							_, err = owner.Post([]verbena.Op{{Kind: verbena.OpRecv, Local: region.Slice(0, size)}})
						}
						return err
					}
					owner, peer := dial(t, cfg, ln.Addr().String()), accept(t, ln)
					expect.OK(t, vanish(memory, file))

					poster, op := owner, verbena.Op{Kind: c.kind, Local: region.Slice(c.use.offset, c.use.length), Remote: offer(t, peer, size)}
					if c.gathered {
						op.More = []verbena.Slice{region.Slice(0, 8)}
					}
					if c.theirs {
						poster, op.Local = peer, alloc(t, peer, size, verbena.LocalOnly).Slice(0, c.use.length)
						op.Remote = expect.Value(owner.Remote(region))(t).Slice(c.use.offset, c.use.length)
					}
					expect.OK(t, expect.ErrOf(poster.Post([]verbena.Op{op})))
					expect.Err(t, ending(t, owner), c.owner, "mapped")
					if c.peer != nil {
						expect.Err(t, ending(t, peer), c.peer)
					}
					if debug.SetPanicOnFault(false) {
						t.Error("Post left the goroutine set to panic on faults")
					}
					exchange(t, bystander, bystanderPeer)
				})
			}
		}
	})
}

// inOwnProcess reports whether the test is alone in its process. If not, it runs it so.
func inOwnProcess(t *testing.T) bool {
	const mark = "VERBENA_TEST_ALONE"
	if expect.Racing() {
		t.Skip("the race detector maps memory of its own")
	}
	if os.Getenv(mark) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), mark+"=1", "MALLOC_ARENA_MAX=1") // or each new thread may map 64 MiB
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %.2000s", err, output)
	}
	return false
}

// statusBytes returns a figure of /proc/self/status.
func statusBytes(t *testing.T, key string) (bytes int) {
	_, rest, _ := strings.Cut(string(expect.Value(os.ReadFile("/proc/self/status"))(t)), key+":")
	expect.OK(t, expect.ErrOf(fmt.Sscan(rest, &bytes)))
	return bytes << 10
}

func TestImpossibleAllocIsAnError(t *testing.T) {
	client, server := pair(t, direct(), direct())
	free, _ := memlimit.Available()
	if free > 1<<38 || unsafe.Sizeof(0) < 8 {
		t.Skip("the largest region might fit")
	}
	huge := int(2 * free)
	expect.Err(t, expect.ErrOf(client.Alloc(huge, verbena.LocalOnly)), syscall.ENOMEM, "memory", "leaves")
	expect.Err(t, expect.ErrOf(new(verbena.Domain).Alloc(huge, verbena.LocalOnly)), syscall.ENOMEM)
	exchange(t, client, server)
}

func TestUntouchedRegionsCountAsTaken(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	free, _ := memlimit.Available()
	var domain verbena.Domain
	var err error
	for range 16 {
		_, err = domain.Alloc(int(free/8), verbena.LocalOnly)
	}
	expect.Err(t, err, syscall.ENOMEM)
}

func TestAllocUnderRlimits(t *testing.T) {
	const room = 512 << 20
	for flag, c := range map[string]struct {
		resource int
		usage    string
	}{"-v": {unix.RLIMIT_AS, "VmSize"}, "-d": {unix.RLIMIT_DATA, "VmData"}} {
		t.Run(flag, func(t *testing.T) {
			if !inOwnProcess(t) {
				return
			}
			ln := listen(t, direct(), anyPort)
			client, server := dial(t, direct(), ln.Addr().String()), accept(t, ln)
			limit := uint64(statusBytes(t, c.usage) + room)
			expect.OK(t, unix.Setrlimit(c.resource, &unix.Rlimit{Cur: limit, Max: limit}))
			expect.Err(t, expect.ErrOf(client.Alloc(room, verbena.LocalOnly)), syscall.ENOMEM, "ulimit "+flag)

			// Go keeps the addresses of a closed region, and they must serve again. A small
			// allocation may take a part of them first, so there is room for that to happen.
			for range 16 {
				expect.OK(t, alloc(t, client, room/8, verbena.LocalOnly).Close())
			}

			var domain verbena.Domain
			var err error
			for err == nil {
				_, err = domain.Alloc(1<<20, verbena.LocalOnly)
			}
			expect.Err(t, err, syscall.ENOMEM, "ulimit "+flag)
			greedy := direct()
			greedy.MaxMessage = 16 << 20
			expect.Err(t, expect.ErrOf(greedy.Dial(t.Context(), ln.Addr().String())), syscall.ENOMEM, "MaxMessage")

			expect.OK(t, domain.Close())
			exchange(t, client, server)
		})
	}
}

func TestClosedRegionGoesBackToTheSystem(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	const size = 128 << 20
	var domain verbena.Domain
	held := expect.Value(domain.Alloc(size, verbena.LocalOnly))(t).Bytes()
	held[size-1] = 42
	dropped := expect.Value(domain.Alloc(size, verbena.LocalOnly))(t).Bytes()
	clear(dropped)
	runtime.GC() // or one that the allocation started might still find it dropped
	runtime.KeepAlive(dropped)
	before := statusBytes(t, "VmRSS")
	expect.OK(t, domain.Close())
	expect.Eventually(t, "the memory has gone back", func() bool { return statusBytes(t, "VmRSS") < before-size/2 })
	if held[size-1] != 42 {
		t.Error("a slice lost its contents after Close")
	}
}
