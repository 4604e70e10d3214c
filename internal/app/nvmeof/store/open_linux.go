package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

func open(path string, opts Options) (*Disk, error) {
	f, err := openFile(path, opts)
	if err != nil {
		return nil, err
	}
	info, err := f.prepare(opts)
	if err != nil {
		_ = f.abandon()
		return nil, err
	}
	return newDisk(path, info, f), nil
}

func openFile(path string, opts Options) (*file, error) {
	f, flags := new(file), os.O_RDWR
	if opts.ReadOnly {
		flags = os.O_RDONLY
	}
	switch stat, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) && opts.Size == 0:
		return nil, fmt.Errorf("%s does not exist; to create it, add a size such as --size 10G", path)
	case errors.Is(err, fs.ErrNotExist):
		flags |= os.O_CREATE | os.O_EXCL
		f.created = true
	case err != nil:
		return nil, err
	case stat.Mode().Type() == fs.ModeDevice:
		flags |= os.O_EXCL // fails if it is mounted, or part of a RAID or a volume group, and prevents that
		f.isDevice = true
	case !stat.Mode().IsRegular():
		return nil, fmt.Errorf("%s is neither a file nor a block device", path)
	}
	var err error
	switch f.File, err = os.OpenFile(path, flags, 0o600); {
	case errors.Is(err, unix.EBUSY):
		return nil, fmt.Errorf("%s is in use: it or a partition is mounted, or something else holds it; release it first", path)
	case !opts.ReadOnly && !f.created && (errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS)):
		return nil, fmt.Errorf("%w; get the right to write it, or use --read-only", err)
	}
	return f, err
}

func (f *file) prepare(opts Options) (info wire.NamespaceInfo, err error) {
	info = wire.NamespaceInfo{BlockSize: ImageBlockSize, ReadOnly: opts.ReadOnly}
	if f.isDevice {
		info.BlockSize, err = f.examineDevice(opts.ReadOnly)
	} else {
		var system unix.Statfs_t
		f.inMemory = unix.Fstatfs(f.fd(), &system) == nil && system.Type == unix.TMPFS_MAGIC
	}
	if err == nil {
		err = f.lock(opts.ReadOnly)
	}
	if err == nil {
		err = f.checkLoops(opts.ReadOnly)
	}
	if err != nil {
		return info, err
	}
	length, err := f.settleLength(opts)
	if err == nil && !f.isDevice {
		err = f.findName()
	}
	if err != nil {
		return info, err
	}
	block := size.Bytes(info.BlockSize)
	if length < block {
		return info, fmt.Errorf("%s holds %v, which is less than one block; an empty file takes a size such as --size 10G", f.Name(), length)
	}
	if rest := length % block; rest != 0 {
		opts.Warn(fmt.Sprintf("%s is not a whole number of %v blocks, so hosts cannot see its last %v", f.Name(), block, rest))
	}
	info.Blocks = uint64(length / block)
	info.UUID, err = f.identity()
	return info, err
}

func (f *file) examineDevice(readOnly bool) (blockSize int, err error) {
	if protected, _ := unix.IoctlGetUint32(f.fd(), unix.BLKROGET); protected != 0 && !readOnly {
		return 0, fmt.Errorf("%s is write-protected; use --read-only", f.Name())
	}
	n, err := unix.IoctlGetUint32(f.fd(), unix.BLKSSZGET)
	return int(n), f.wrap("find the block size of", err)
}

// settleLength gives an empty file the wanted length. It changes no other, and checks that it is raw.
func (f *file) settleLength(opts Options) (size.Bytes, error) {
	end, err := f.Seek(0, io.SeekEnd)
	if err == nil && !opts.Raw {
		err = checkRaw(f.Name(), f, end)
	}
	want := opts.Size
	switch have := size.Bytes(end); {
	case err != nil || want == 0 || want == have:
		return have, err
	case have != 0 || f.isDevice:
		return 0, fmt.Errorf("%s exists and holds %v, not %v; leave out --size, which only creates files", f.Name(), have, want)
	}
	f.wasEmpty = true
	if err = f.Truncate(int64(want)); err == nil {
		err = errors.Join(f.Sync(), syncFolder(filepath.Dir(f.Name())))
	}
	return want, err
}

func (f *file) abandon() (err error) {
	if f.created {
		err = os.Remove(f.Name())
	} else if f.wasEmpty {
		err = f.Truncate(0)
	}
	return errors.Join(err, f.Close())
}

// syncFolder makes a new name last. Without it a power cut could take the whole disk.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, unix.EINVAL) { // some file systems have no such step
		return err
	}
	return nil
}
