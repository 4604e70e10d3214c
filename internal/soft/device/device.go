// Package device is the software RDMA device, shaped after verbs: protection domains,
// memory regions and windows, completion queues, shared receive queues and queue pairs. The
// soft provider and the libraries of verbena run are both adapters on it.
//
// Locks are taken in this order:
//
//  1. QP.mu, or CQ.spinMu
//  2. the locks of package roceudp, down to a shard's; Device.unconnected comes before any other shard
//  3. udService.mu
//  4. receiveQueue.mu
//  5. any one of CQ.mu, PD.mu and Device.mu
//
// Event handlers run under any of these locks, on any goroutine, so they must neither
// block nor call the device.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// The limits of the device.
const (
	MaxDepth    = 1 << 16
	MaxSegments = 32
	MaxInline   = 1024
	MaxRdAtomic = 128 // outstanding READs and atomics, each way; version 1 of the wire implies it
)

// ErrInvalid is wrapped for a request that breaks the rules of verbs.
var ErrInvalid = errors.New("invalid argument")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// An Event is an asynchronous event, with verbs' number.
type Event uint8

// The events.
const (
	QPFatal         Event = 1  // the route no longer carries the queue pair's packets
	QPRequestError  Event = 2  // the peer made an invalid request
	QPAccessError   Event = 3  // the peer used a wrong key, range or right
	CommEstablished Event = 4  // the peer's first request came in RTR
	SRQLimitReached Event = 15 // see [SRQ.SetLimit]
	LastWQEReached  Event = 16 // a failed queue pair will take no more from its SRQ
)

func orIgnore(onEvent func(Event)) func(Event) {
	if onEvent == nil {
		return func(Event) {}
	}
	return onEvent
}

// A Device holds sockets and goroutines only while a listener or a queue pair needs them.
type Device struct {
	Ports *roceudp.Table
	// unconnected has no sockets. Its lock guards the RC queue pairs that have no path yet.
	unconnected shard.Shard

	mu       sync.Mutex
	paths    map[PathKey]shard.Path
	lastCore int
}

// New returns a device on that network and clock.
func New(network udp.Network, clock mono.Clock) *Device {
	return &Device{Ports: roceudp.NewTable(network, clock), paths: make(map[PathKey]shard.Path)}
}

// A PathKey is what a program that moves a queue pair to RTR says of its connection. It
// cannot be the queue pair's own number, which a listener learns only when it accepts.
type PathKey struct {
	Remote            netip.Addr // without a zone
	RemoteQP, RecvPSN uint32
}

// SetPath makes the queue pair that is moved to RTR with key's attributes use path, in
// place of one that follows from its address. Nil takes that back.
func (d *Device) SetPath(key PathKey, path shard.Path) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paths[key] = path; path == nil {
		delete(d.paths, key)
	}
}

func (d *Device) pathFor(key PathKey) shard.Path {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.paths[key]
}

// coreFor returns the core of a new queue pair: that of its CQs, the one asked for, or the next.
func (d *Device) coreFor(cfg *QPConfig) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	core := cmp.Or(cfg.SendCQ.core, cfg.RecvCQ.core, cfg.Core)
	if core == 0 {
		d.lastCore++
		core = d.lastCore
	}
	cfg.SendCQ.core, cfg.RecvCQ.core = core, cmp.Or(cfg.RecvCQ.core, core)
	return core
}
