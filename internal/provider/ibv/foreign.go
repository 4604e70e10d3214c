//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"cmp"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// A call is a C function with its arguments, kept ready so that making it does
// not allocate. Arguments that are addresses must be of C memory.
type call struct {
	function uintptr
	args     [3]uintptr
}

func (c *call) do() int32 {
	result, _, _ := purego.SyscallN(c.function, c.args[:]...)
	return int32(result)
}

// status runs a C function that returns 0, an error number, or -1 with errno set.
func status(f func() int32) error {
	var result int32
	errno := withErrno(func() { result = f() })
	switch {
	case result > 0:
		return unix.Errno(result)
	case result < 0:
		return errno
	}
	return nil
}

// create runs a C function that returns an object, or NULL with errno set.
func create[T any](f func() *T) (object *T, err error) {
	if errno := withErrno(func() { object = f() }); object == nil {
		return nil, errno
	}
	return object, nil
}

// withErrno stays on one thread, because each has its own errno.
func withErrno(f func()) unix.Errno {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	errno := libc.errnoLocation()
	*errno = 0
	f()
	return cmp.Or(unix.Errno(*errno), unix.EIO) // some drivers fail without saying why
}

// cArray returns n > 0 zeroed values in C memory, which freeArray must get back.
func cArray[T any](n int) []T {
	var zero T
	first := libc.calloc(uintptr(n), unsafe.Sizeof(zero))
	if first == nil {
		panic("out of memory") // as make would
	}
	return unsafe.Slice((*T)(first), n)
}

func freeArray[T any](array []T) { libc.free(unsafe.Pointer(unsafe.SliceData(array))) }

// address is for C memory, and for Go memory that is pinned.
func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }
