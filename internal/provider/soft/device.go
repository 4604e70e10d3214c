// Package soft is the provider that runs RoCEv2 on ordinary UDP sockets. It is
// the only place where the protocol meets sockets, goroutines and the clock.
//
// Locks are taken in this order: Device.cm, a verbs queue pair, the slots, the
// sockets, an engine, a queue pair's datagrams, a receive queue, then a completion queue
// or a protection domain.
package soft

import (
	"crypto/rand"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	maxDepth    = 1 << 16
	maxSegments = 32
)

// A Device is the soft provider and its one device. It holds sockets and
// goroutines only while a listener or a connection needs them.
type Device struct {
	guid    uint64 // tells this process from an earlier one at its address
	sockets sockets
	cm      manager
	sizings sizings
	slots   slots
	// unattached has no socket. Its lock guards queue pairs that have no engine yet.
	unattached engine
	queuesMade atomic.Uint32

	mu      sync.Mutex
	numbers map[uint32]struct{} // of the queue pairs that exist
}

// New returns a device whose sockets use cfg.
func New(cfg udp.Config) *Device {
	const localGUID = 0x02 << 56 // locally administered, as in a MAC address
	d := &Device{guid: localGUID | random()>>8, numbers: make(map[uint32]struct{})}
	cfg.Refusals = true
	d.sockets.init(cfg, d.cm.handle)
	d.cm.init(d)
	return d
}

// Default returns the process's device, configured by the environment.
var Default = sync.OnceValues(func() (*Device, error) {
	cfg, err := udp.ConfigFromEnv()
	if err != nil {
		return nil, err
	}
	return New(cfg), nil
})

// Limits implements [provider.Device].
func (*Device) Limits() provider.Limits {
	return provider.Limits{
		MaxDepth: maxDepth, MaxSegments: maxSegments, MaxTransfer: rc.MaxTransfer, Atomics: true, Immediates: true,
	}
}

func (d *Device) takeNumber() uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	for {
		// 0 and 1 are for management, and the last for multicast.
		n := 2 + uint32(random()%(wire.MaxQP-2))
		if _, taken := d.numbers[n]; !taken && !namesSlot(n) {
			d.numbers[n] = struct{}{}
			return n
		}
	}
}

func (d *Device) returnNumber(n uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.numbers, n)
}

// random is unpredictable, because only such numbers keep strangers out of a connection.
func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.LittleEndian.Uint64(b[:])
}

func randomPSN() wire.PSN { return wire.NewPSN(uint32(random() & wire.MaxQP)) }
