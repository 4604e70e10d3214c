package store

import (
	"errors"
	"fmt"
	"os"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

// ImageBlockSize is the block of a file. Partition tables in raw images assume it.
const ImageBlockSize = 512

// Options apply to each of the disks.
type Options struct {
	// Size, unless it is 0, is that of the sparse file made where there is none.
	// A disk that exists must have it already.
	Size     size.Bytes
	ReadOnly bool
	// Raw serves a disk's bytes even if they look like another format of image.
	Raw  bool
	Warn func(message string)
}

// Disks are open and locked.
type Disks []*Disk

// Open opens all of the files and devices, or none.
func Open(paths []string, opts Options) (Disks, error) {
	var disks Disks
	for i, path := range paths {
		err := checkNew(path, paths[:i])
		var disk *Disk
		if err == nil {
			disk, err = open(path, opts)
		}
		if err != nil {
			return nil, errors.Join(err, disks.Abandon())
		}
		disks = append(disks, disk)
	}
	return disks, nil
}

func checkNew(path string, earlier []string) error {
	this, _ := os.Stat(path) // opening it tells what is wrong
	for _, name := range earlier {
		if other, _ := os.Stat(name); os.SameFile(this, other) {
			return fmt.Errorf("%s and %s are the same file; give it once", name, path)
		}
	}
	return nil
}

// Close closes each disk.
func (disks Disks) Close() (err error) {
	for _, disk := range disks {
		err = errors.Join(err, disk.Close())
	}
	return err
}

// Abandon closes disks that were never served, and undoes what [Options.Size] made.
func (disks Disks) Abandon() (err error) {
	for _, disk := range disks {
		err = errors.Join(err, disk.medium.abandon())
	}
	return err
}
