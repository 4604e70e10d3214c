//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// systemFolder returns a folder of sysfs. Under verbena run that is what the C library's
// functions show, which the stand-in for libibverbs hides. Go's own go straight to the kernel.
func systemFolder(dir string) fs.FS {
	if underRun() {
		return libcFolder(dir)
	}
	return os.DirFS(dir)
}

var libcFiles struct {
	open          func(path string, flags int32) int32
	opendir       func(path string) uintptr
	readdir       func(dir uintptr) *unix.Dirent
	closedir      func(dir uintptr) int32
	errnoLocation func() *int32
}

// underRun reports whether the stand-in is preloaded, and if so fills libcFiles.
var underRun = sync.OnceValue(func() bool {
	if _, err := purego.Dlsym(purego.RTLD_DEFAULT, "verbena_enter_engine"); err != nil {
		return false
	}
	for name, variable := range map[string]any{
		"open": &libcFiles.open, "opendir": &libcFiles.opendir, "readdir": &libcFiles.readdir,
		"closedir": &libcFiles.closedir, "__errno_location": &libcFiles.errnoLocation,
	} {
		if bind(purego.RTLD_DEFAULT, name, variable) != nil {
			return false
		}
	}
	return true
})

// A libcFolder is an [fs.ReadDirFS] that reads through the C library.
type libcFolder string

func (f libcFolder) Open(name string) (fs.File, error) {
	runtime.LockOSThread() // errno is the thread's
	defer runtime.UnlockOSThread()
	name = path.Join(string(f), name)
	fd := libcFiles.open(name, unix.O_RDONLY|unix.O_CLOEXEC)
	if fd < 0 {
		return nil, &fs.PathError{Op: "open", Path: name, Err: unix.Errno(*libcFiles.errnoLocation())}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (f libcFolder) ReadDir(name string) (entries []fs.DirEntry, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dir := libcFiles.opendir(path.Join(string(f), name))
	if dir == 0 {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: unix.Errno(*libcFiles.errnoLocation())}
	}
	defer libcFiles.closedir(dir)
	for entry := libcFiles.readdir(dir); entry != nil; entry = libcFiles.readdir(dir) {
		if child := unix.BytePtrToString((*byte)(unsafe.Pointer(&entry.Name))); child != "." && child != ".." {
			entries = append(entries, libcEntry{f, path.Join(name, child), entry.Type})
		}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

type libcEntry struct {
	folder libcFolder
	path   string
	kind   uint8
}

func (e libcEntry) Name() string               { return path.Base(e.path) }
func (e libcEntry) IsDir() bool                { return e.kind == unix.DT_DIR }
func (e libcEntry) Info() (fs.FileInfo, error) { return fs.Stat(e.folder, e.path) }

func (e libcEntry) Type() fs.FileMode {
	return map[uint8]fs.FileMode{unix.DT_DIR: fs.ModeDir, unix.DT_LNK: fs.ModeSymlink}[e.kind]
}
