package verbena

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/progress"
	"github.com/verbena-rdma/verbena/internal/provider"
)

// A phase is how far a connection has come. Failure is separate: see Conn.err.
type phase uint8

const (
	inSetup phase = iota
	handshaking
	established
	closing
)

// A Conn is a reliable connection: its operations happen once each, in order.
type Conn struct {
	cfg      *Config
	role     role
	endpoint provider.Endpoint
	device   provider.Device
	limits   provider.Limits
	domain   *Domain
	queue    *Queue
	qp       provider.QP

	done          chan struct{} // closed when err is set
	aborted       chan struct{} // closed by Abort
	disconnecting chan struct{} // closed when the peer has been sent word
	disconnected  chan struct{} // closed when it has answered, or will not
	closeOnce     sync.Once
	value         atomic.Pointer[any]

	// The rest is guarded by queue.mu.
	phase       phase
	err         error
	cutShort    bool // the peer must not take the end for a clean one
	info        provider.ConnInfo
	privateData []byte
	waiters     progress.WaitList

	sends, recvs         workQueue
	sendsDone            uint64 // how many have succeeded
	sendFailed           bool   // a send has completed with an error, so no later one succeeded
	latestRead           uint64 // the sequence number of the latest READ
	userSends, userRecvs int    // posted by Post and not yet collected
	unconfirmed          int    // messages from Send that the connection's end cut off
	outbox               outbox
	inbox                inbox
}

// Info describes a connection.
type Info struct {
	Provider  Provider
	Device    string
	LinkLayer string // "Ethernet" or "InfiniBand"
	Wire      Wire   // empty unless the provider is soft
	MTU       int    // payload bytes in a full packet

	LocalAddr, RemoteAddr netip.AddrPort

	// Encrypted says that the connection is inside TLS, by Config.Key or Config.TLS.
	Encrypted bool
	// TLS has the peer's certificates, and is nil unless Config.TLS is set. A listener's
	// Setup hook has it already. Do not change it.
	TLS *tls.ConnectionState

	SendDepth, RecvDepth int
	MaxMessage           int // bytes in one Send
	MaxTransfer          int // bytes in one posted operation, Write or Read

	// What the connection can do. An iWARP device, at either end, lacks some of these.
	Atomics    bool
	Immediates bool
	Reads      bool
	// ConfirmsDelivery says that a send or a write completes only when it has landed.
	// Otherwise it completes when TCP has it.
	ConfirmsDelivery bool
	// WaitsForReceiver says that a message waits for the peer to post a receive. Otherwise
	// one that finds none ends the connection.
	WaitsForReceiver bool

	// PrivateData is what the peer set, padded with zeros. A dialer has it once
	// Dial returns.
	PrivateData []byte
}

// Info describes the connection. In a dialer's Setup hook, Wire, MTU, LocalAddr, TLS
// and what the peer can do are not settled yet.
func (c *Conn) Info() Info {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	has := func(f provider.Features) bool { return c.info.Lacks&f == 0 }
	state := c.info.TLS
	if c.cfg.Key != nil {
		state = nil
	}
	return Info{
		Encrypted: c.cfg.TLS != nil, TLS: state,
		Provider: Provider(c.info.Provider), Device: c.info.Device, LinkLayer: c.info.LinkLayer,
		Wire: Wire(c.info.Wire), MTU: c.info.MTU, LocalAddr: c.info.Local, RemoteAddr: c.info.Remote,
		SendDepth: c.cfg.SendDepth, RecvDepth: c.cfg.RecvDepth, MaxMessage: c.cfg.MaxMessage,
		MaxTransfer: c.limits.MaxTransfer, Reads: has(provider.Reads),
		Atomics: c.limits.Atomics && has(provider.Atomics), Immediates: c.limits.Immediates && has(provider.Immediates),
		ConfirmsDelivery: has(provider.ConfirmsDelivery), WaitsForReceiver: has(provider.WaitsForReceiver),
		PrivateData: slices.Clone(c.info.PrivateData),
	}
}

// SetValue keeps a value of the program's own with the connection. That is how
// what a Setup hook made is found again after Dial or Accept, or from a [Completion].
func (c *Conn) SetValue(v any) { c.value.Store(&v) }

// Value returns what SetValue was last given, or nil.
func (c *Conn) Value() any {
	if v := c.value.Load(); v != nil {
		return *v
	}
	return nil
}
