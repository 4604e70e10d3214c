package testlab

import (
	"fmt"
	"math"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab/control"
)

const (
	firstGuest  = 2               // the last byte of its IPv4 address
	bootTimeout = 3 * time.Minute // a boot takes about 10 s on an idle machine

	addRxe = "rdma link add rxe0 type rxe netdev eth0"
)

// Guest returns the lab's first guest, booting it if no test has yet. Its RDMA device is rxe0.
// It sees the real machine's /usr and /etc read-only, so whatever is installed there runs in it.
// Locked memory is unlimited; prlimit lowers that for one command.
func (l *Lab) Guest(t testing.TB) *Machine {
	t.Helper()
	l.ensureStarted(t)
	m, err := l.guest(0)
	check(t, err)
	m.logConsoleOnFailure(t)
	return m
}

// Guests returns the first guest and a second one, booting them side by side.
func (l *Lab) Guests(t testing.TB) (first, second *Machine) {
	t.Helper()
	l.ensureStarted(t)
	var booting sync.WaitGroup
	var err error
	booting.Go(func() { second, err = l.guest(1) })
	defer booting.Wait()
	first = l.Guest(t)
	booting.Wait()
	check(t, err)
	second.logConsoleOnFailure(t)
	return first, second
}

func (l *Lab) guest(index byte) (*Machine, error) {
	return l.guests[index].get(func() (*Machine, error) {
		image, err := l.image.get(l.makeGuestImage)
		if err != nil {
			return nil, err
		}
		m := l.newMachine("guest", firstGuest+index)
		if err := l.boot(m, image); err != nil {
			return nil, m.bootFailure(err)
		}
		return m, m.client.shell(addRxe)
	})
}

// bootFailure ends QEMU, and adds what it and the kernel said.
func (m *Machine) bootFailure(err error) error {
	if m.qemu == nil {
		return err
	}
	m.qemu.reap()
	console, stderr := m.qemu.Output()
	return fmt.Errorf("boot %s: %w%s%s", m.Name, err, section("console", console), section("QEMU", stderr))
}

func (l *Lab) boot(m *Machine, image guestImage) error {
	socket := &net.UnixAddr{Net: "unix", Name: filepath.Join(l.dir, m.Name+".sock")}
	listener, err := net.ListenUnix("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()

	qemu := Cmd("qemu-system-x86_64", l.qemuArgs(m, image, socket.Name)...).WithTimeout(math.MaxInt64)
	process, err := m.network.start(qemu)
	if err != nil {
		return err
	}
	m.qemu = process
	// Whatever goes wrong ends QEMU, and that ends each wait below.
	watchdog := time.AfterFunc(bootTimeout, process.Kill)
	defer watchdog.Stop()
	go func() {
		_, _ = process.wait()
		_ = listener.Close()
	}()

	conn, err := listener.Accept()
	if err != nil {
		return fmt.Errorf("QEMU did not connect: %w", err)
	}
	if m.client, err = newClient(m.Name, conn, conn); err != nil {
		return err
	}
	m.client.workDir = l.shareDir()
	return m.joinSwitch()
}

func (l *Lab) qemuArgs(m *Machine, image guestImage, socket string) []string {
	// With panic=-1 and -no-reboot, a panic ends QEMU. The timer check fails on a busy machine.
	// QEMU 7.2's cmpxchg16b can leave an operand's bits in the flags, which now and then
	// crashes the kernel in its allocator.
	const kernelOptions = "console=ttyS0 quiet panic=-1 no_timer_check mitigations=off cryptomgr.notests clearcpuid=cx16"
	export := func(tag, path, readOnly string) string {
		return fmt.Sprintf("local,mount_tag=%s,path=%s,readonly=%s,security_model=none,multidevs=remap", tag, path, readOnly)
	}
	return []string{
		"-accel", "tcg", "-cpu", "max", "-m", "2048",
		"-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-kernel", image.kernel, "-initrd", image.initramfs,
		"-append", fmt.Sprintf("%s hostname=%s -- guest %s", kernelOptions, m.Name, l.dir),
		// Commands travel by a serial port, since tests break the network.
		"-chardev", "socket,id=control,path=" + socket,
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=control",
		// Without the virtio header there are no offloads, so packets cross one by one.
		"-netdev", "tap,id=link,vnet_hdr=off,script=no,downscript=no,ifname=" + m.Name,
		"-device", "virtio-net-pci,netdev=link,romfile=,mac=" + m.mac,
		"-virtfs", export("usr", "/usr", "on"),
		"-virtfs", export("etc", "/etc", "on"),
		"-virtfs", export("modules", image.modules, "on"),
		"-virtfs", export(control.BinDir, l.binDir(), "on"),
		"-virtfs", export(control.ShareDir, l.shareDir(), "off"),
	}
}

// logConsoleOnFailure shows what the kernel said during a test that failed, such as an oops.
func (m *Machine) logConsoleOnFailure(t testing.TB) {
	before, _ := m.qemu.Output()
	t.Cleanup(func() {
		if console, _ := m.qemu.Output(); t.Failed() && len(console) > len(before) {
			t.Log(section(m.Name+" console", console[len(before):]))
		}
	})
}
