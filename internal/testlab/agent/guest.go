//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/testlab/control"
)

func runInGuest(labDir string) error {
	if err := mountKernelFiles(); err != nil {
		return err
	}
	if err := loadModules(); err != nil {
		return err
	}
	if err := mountHostFiles(labDir); err != nil {
		return err
	}
	unlimited := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unlimited); err != nil {
		return fmt.Errorf("raise the locked-memory limit: %w", err)
	}
	port, err := openSerialPort()
	if err != nil {
		return err
	}
	return serve(port, port)
}

func mountKernelFiles() error {
	return mountAll(procfs, sysfs,
		mount{source: "dev", target: "/dev", fstype: "devtmpfs"},
		mount{source: "shm", target: "/dev/shm", fstype: "tmpfs"},
		mount{source: "run", target: "/run", fstype: "tmpfs"},
		mount{source: "tmp", target: "/tmp", fstype: "tmpfs"},
	)
}

func loadModules() error {
	entries, err := os.ReadDir(control.ModuleDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		image, err := os.ReadFile(filepath.Join(control.ModuleDir, entry.Name()))
		if err != nil {
			return err
		}
		// ENODEV comes from an optional dependency that needs a CPU feature.
		if err := unix.InitModule(image, ""); err != nil && !errors.Is(err, unix.ENODEV) {
			return fmt.Errorf("load %s: %w", entry.Name(), err)
		}
	}
	return nil
}

func mountHostFiles(labDir string) error {
	const transport = "trans=virtio,version=9p2000.L,msize=512000"
	// Files that never change may stay in the page cache, which makes commands start quickly.
	unchanging := func(tag, target string) mount {
		return mount{tag, target, "9p", unix.MS_RDONLY, transport + ",cache=loose"}
	}
	return errors.Join(
		mountAll(
			unchanging("usr", "/usr"),
			unchanging("etc", "/etc"),
			unchanging(control.BinDir, filepath.Join(labDir, control.BinDir)),
			mount{control.ShareDir, filepath.Join(labDir, control.ShareDir), "9p", 0, transport + ",cache=mmap"},
		),
		os.Symlink("usr/bin", "/bin"),
		os.Symlink("usr/sbin", "/sbin"),
		os.Symlink("usr/lib", "/lib"),
		os.Symlink("usr/lib64", "/lib64"),
		os.Symlink("/proc/self/fd", "/dev/fd"),
	)
}

// openSerialPort waits for the port, which QEMU announces some time after the driver loads.
func openSerialPort() (*os.File, error) {
	for range 1000 {
		if ports, _ := filepath.Glob("/dev/vport*"); len(ports) > 0 {
			return os.OpenFile(ports[0], os.O_RDWR, 0)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil, errors.New("no virtio serial port appeared")
}
