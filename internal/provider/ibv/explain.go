//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
)

const cmNode = "rdma_cm"

func (a *adapter) lacks(what string) error {
	return fmt.Errorf("%w: %s has no %s", provider.ErrUnsupported, a.name, what)
}

// explainUnlisted says why libibverbs does not list a device that the kernel has,
// which it does without a word.
func explainUnlisted(device string) error {
	return explainUnopened(device, errors.New("libibverbs has no driver for it; install ibverbs-providers, "+
		"in the same version as libibverbs"))
}

// explainUnopened prefers a fault in the device node to the library's error, which
// may be ENOENT for a node that is only forbidden.
func explainUnopened(device string, cause error) error {
	if err := checkNodeOf(device); err != nil {
		cause = err
	}
	return fmt.Errorf("cannot open %s: %w", device, cause)
}

func checkNodeOf(device string) error {
	class := os.DirFS("/sys/class/infiniband_verbs")
	for _, node := range list(class, ".") {
		if attribute(class, node, "ibdev") == device {
			return checkNode(node, "ib_uverbs")
		}
	}
	return errors.New("the kernel does not offer it to programs; run modprobe ib_uverbs")
}

func checkNode(node, module string) error {
	path := "/dev/infiniband/" + node
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	switch {
	case err == nil:
		return file.Close()
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; run modprobe %s, or give the container the device (--device /dev/infiniband)", err, module)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; let this user read and write it (chmod a+rw %s, as rdma-core's udev rules do), "+
			"or give the container the device (--device /dev/infiniband)", err, path)
	}
	return err
}

// explainShortage adds the locked-memory limit to an error that it may have caused.
// Regions count against it, and on cards so do queues.
func explainShortage(err error) error {
	var limit unix.Rlimit
	if !errors.Is(err, unix.ENOMEM) && !errors.Is(err, unix.EPERM) ||
		unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return err
	}
	return fmt.Errorf("%w: the locked-memory limit is %d KiB, of which %s KiB are in use; raise it with "+
		"ulimit -l unlimited, LimitMEMLOCK=infinity in a systemd unit, or --ulimit memlock=-1 for a container",
		err, limit.Cur>>10, pinnedKiB())
}

func pinnedKiB() string {
	for line := range strings.Lines(attribute(os.DirFS("/proc/self"), "status")) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "VmPin:" {
			return words[1]
		}
	}
	return "some"
}
