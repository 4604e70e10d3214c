package testlab

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab/control"
)

// A Lab is one network and the machines on it. The zero value is ready, and starts on first use.
type Lab struct {
	// Checkout, if set, is another version of the module, which programs are then built from.
	Checkout string

	startOnce sync.Once
	startErr  error
	dir       string
	agentPath string
	network   *namespaces // holds the bridge, its ports and QEMU

	image  memo[guestImage]
	guests [2]memo[*Machine]

	mu          sync.Mutex
	builds      map[string]*memo[string]
	hostNumbers map[byte]bool // in use
	newestHost  byte
}

// Close ends every machine and removes the lab's files.
func (l *Lab) Close() {
	if l.network != nil {
		l.network.close()
	}
	if l.dir != "" {
		_ = os.RemoveAll(l.dir) // left only if the switch never started
	}
}

// TempDir returns a new folder that every machine and user can write, at the same path.
func (l *Lab) TempDir(t testing.TB) string {
	t.Helper()
	l.ensureStarted(t)
	dir, err := os.MkdirTemp(l.shareDir(), "")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o777))
	return dir
}

func (l *Lab) binDir() string   { return filepath.Join(l.dir, control.BinDir) }
func (l *Lab) shareDir() string { return filepath.Join(l.dir, control.ShareDir) }

func (l *Lab) ensureStarted(t testing.TB) {
	t.Helper()
	l.startOnce.Do(func() { l.startErr = l.start() })
	check(t, l.startErr)
}

func (l *Lab) start() (err error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("the lab makes network namespaces, so it needs root on Linux")
	}
	if err := require(networkNeeds...); err != nil {
		return err
	}
	l.builds = map[string]*memo[string]{}
	l.hostNumbers = map[byte]bool{}
	if err := l.makeDirs(); err != nil {
		return err
	}
	l.agentPath = filepath.Join(l.binDir(), "agent")
	if err := l.goBuild(l.agentPath, "build", "./internal/testlab/agent"); err != nil {
		return err
	}
	if l.network, err = startNamespaces("switch", l.agentPath, "switch", l.dir); err != nil {
		return err
	}
	return l.network.shell(bridgeScript)
}

func (l *Lab) makeDirs() (err error) {
	// Not TMPDIR, which may be closed to other users or too long for a socket's name.
	if l.dir, err = os.MkdirTemp("/tmp", "verbena-lab-"); err != nil {
		return err
	}
	return errors.Join(
		os.Chmod(l.dir, 0o755),
		os.Mkdir(l.binDir(), 0o755), os.Chmod(l.binDir(), 0o755),
		os.Mkdir(l.shareDir(), 0o777), os.Chmod(l.shareDir(), 0o777),
	)
}

// The switch stays silent and passes frames untouched: no IPv6 of its own, no IP firewall that
// would reassemble them, and no multicast snooping to delay neighbour discovery.
const bridgeScript = `
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
for hook in /proc/sys/net/bridge/bridge-nf-call-*; do [ ! -e $hook ] || echo 0 >$hook; done
ip link add br0 up type bridge mcast_snooping 0`

// A memo does slow work once, and gives every caller the outcome.
type memo[T any] struct {
	once  sync.Once
	value T
	err   error
}

func (m *memo[T]) get(work func() (T, error)) (T, error) {
	m.once.Do(func() { m.value, m.err = work() })
	return m.value, m.err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testlab: %v", err)
	}
}
