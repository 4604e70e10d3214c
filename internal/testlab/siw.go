package testlab

import (
	"os"
	"path/filepath"
	"testing"
)

// SIWGuest returns the lab's first guest with Linux's software iWARP in place of rxe, until the
// test ends. Its only RDMA device is then siw0, and UDP port 4791 is free. It is the machine that
// [Lab.Guest] returns, so a test cannot have both at once.
func (l *Lab) SIWGuest(t testing.TB) *Machine {
	t.Helper()
	guest := l.Guest(t)
	l.switchToSIW(t, guest)
	return guest
}

// SIWGuests returns both of the lab's guests, each as [Lab.SIWGuest] does.
func (l *Lab) SIWGuests(t testing.TB) (first, second *Machine) {
	t.Helper()
	first, second = l.Guests(t)
	l.switchToSIW(t, first)
	l.switchToSIW(t, second)
	return first, second
}

// switchToSIW unloads each driver while the other is in use. For rxe that is the only way to free
// its UDP port, which the module holds even with no device.
func (l *Lab) switchToSIW(t testing.TB, guest *Machine) {
	t.Helper()
	if guest.MustRun(t, Cmd("ls", "/sys/class/infiniband")) == "siw0\n" {
		return // this test or its parent has switched it, and will switch it back
	}
	file, err := cachedSIWModule()
	check(t, err)
	module, err := os.ReadFile(file)
	check(t, err)
	shared := filepath.Join(l.TempDir(t), "siw.ko")
	check(t, os.WriteFile(shared, module, 0o644))
	l.AddModules(t, guest, "libcrc32c") // siw's one dependency that rdma_ucm does not share

	guest.MustRun(t, Shell("rdma link delete rxe0; rmmod rdma_rxe"))
	t.Cleanup(func() {
		l.AddModules(t, guest, "rdma_rxe")
		guest.MustRun(t, Shell(addRxe))
	})
	guest.MustRun(t, Shell("insmod "+shared+"; rdma link add siw0 type siw netdev eth0"))
	t.Cleanup(func() { guest.MustRun(t, Shell("rdma link delete siw0; rmmod siw")) })
}
