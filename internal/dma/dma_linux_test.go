package dma

import (
	"bytes"
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// mapPages returns that many pages, of which the second has the given protection.
func mapPages(t *testing.T, pages, second int) (memory []byte, page int) {
	page = os.Getpagesize()
	memory = expect.Value(unix.Mmap(-1, 0, pages*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))(t)
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	expect.OK(t, unix.Mprotect(memory[page:2*page], second))
	return memory, page
}

func TestFaultsAreReported(t *testing.T) {
	memory, page := mapPages(t, 2, unix.PROT_NONE)
	word := func(p []byte) *uint64 { return (*uint64)(unsafe.Pointer(&p[len(p)-8])) }
	for name, access := range map[string]func(p []byte) bool{
		"Place":               func(p []byte) bool { return Place(p, make([]byte, len(p))) },
		"Copy":                func(p []byte) bool { return Copy(make([]byte, len(p)), p) },
		"Append":              func(p []byte) bool { _, ok := Append(nil, p); return ok },
		"CRC":                 func(p []byte) bool { _, ok := CRC(0, p); return ok },
		"Castagnoli":          func(p []byte) bool { _, ok := Castagnoli(0, p); return ok },
		"CopyCastagnoli from": func(p []byte) bool { _, ok := CopyCastagnoli(0, make([]byte, len(p)), p); return ok },
		"CopyCastagnoli to":   func(p []byte) bool { _, ok := CopyCastagnoli(0, p, make([]byte, len(p))); return ok },
		"Store":               func(p []byte) bool { return Store(word(p), 1) },
		"FetchAdd":            func(p []byte) bool { _, ok := FetchAdd(word(p), 1); return ok },
		"CompareSwap":         func(p []byte) bool { _, ok := CompareSwap(word(p), 0, 1); return ok },
		"Readable":            Readable,
		"endsUsable":          func(p []byte) bool { return endsUsable(p, true) },
	} {
		for _, size := range []int{16, 1024, 4096} {
			for _, setting := range []bool{true, false} {
				debug.SetPanicOnFault(setting)
				if !access(memory[page-size:page]) || access(memory[page-size/2:][:size]) {
					t.Errorf("%s of %d bytes: the result does not say whether they were there", name, size)
				}
				if debug.SetPanicOnFault(false) != setting {
					t.Errorf("%s changed the goroutine's setting from %v", name, setting)
				}
			}
		}
	}
}

func TestCastagnoliTouchesExactlyItsSlices(t *testing.T) {
	memory, page := mapPages(t, 3, unix.PROT_NONE)
	for size := 1; size < 600; size++ {
		other := make([]byte, size)
		for start, want := range map[int]bool{page - size: true, page - size + 1: false, 2*page - 1: false, 2 * page: true} {
			p := memory[start:][:size]
			_, summed := Castagnoli(0, p)
			_, read := CopyCastagnoli(0, other, p)
			_, written := CopyCastagnoli(0, p, other)
			if summed != want || read != want || written != want {
				t.Fatalf("%d bytes at %d: summed %v, read %v, written %v, want %v", size, start, summed, read, written, want)
			}
		}
	}
}

// A fault stops a copy at one store, and so shows the order of the stores without a race.
func TestPlaceWritesNothingPastAFault(t *testing.T) {
	for _, size := range []int{16, 32, 64, 200, 1024, 2000, 4096} {
		memory, page := mapPages(t, 3, unix.PROT_READ)
		src := make([]byte, size)
		for i := range src {
			src[i] = 1
		}
		Place(memory[page-size/2&^7:], src)
		Place(memory[2*page-size/2&^7:], src)
		for i, b := range memory {
			if want := i >= page-size/2&^7 && i < page; (b == 1) != want {
				t.Fatalf("%d bytes: byte %d from the fault is %d", size, i-page, b)
			}
		}
	}
}

func TestUsableSeesAHole(t *testing.T) {
	for name, usable := range map[string]func([]byte, bool) bool{
		"this kernel": Usable,
		"before Linux 6.11": func(p []byte, write bool) bool {
			return usableIn(listed(bytes.NewReader(expect.Value(os.ReadFile("/proc/self/maps"))(t))), p, write)
		},
	} {
		memory, page := mapPages(t, 3, unix.PROT_READ)
		if !usable(memory, false) || usable(memory, true) || !expect.Racing() && endsUsable(memory[:2*page], true) {
			t.Errorf("%s: a read-only page was misjudged", name)
		}
		expect.OK(t, unix.MunmapPtr(unsafe.Pointer(&memory[page]), uintptr(page)))
		if usable(memory, false) || usable(memory[page:], false) || !usable(memory[2*page:], true) || !usable(memory[:page], true) {
			t.Errorf("%s: an unmapped page was misjudged", name)
		}
	}
}

// Without this, a wrong request would only make Usable slow.
func TestQueryFindsAMapping(t *testing.T) {
	var major, minor int
	expect.Value(fmt.Sscanf(string(expect.Value(os.ReadFile("/proc/sys/kernel/osrelease"))(t)), "%d.%d", &major, &minor))(t)
	if major < 6 || major == 6 && minor < 11 {
		t.Skip("PROCMAP_QUERY needs Linux 6.11")
	}
	maps := expect.Value(os.Open("/proc/self/maps"))(t)
	defer maps.Close()
	memory, page := mapPages(t, 3, unix.PROT_READ)
	start := uintptr(unsafe.Pointer(&memory[page]))
	want := mapping{span{start, start + uintptr(page)}, false}
	if got, ok := query(maps, start+1); !ok || got != want {
		t.Errorf("query = %+v, %v; want %+v", got, ok, want)
	}
}
