package provider

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/udp"
)

// The most private data that each connection message carries for a program.
const (
	MaxDialData   = 56
	MaxAcceptData = 196
	MaxRejectData = 148
)

// CheckPrivateData refuses more than limit, which is one of those.
func CheckPrivateData(data []byte, limit int) error {
	if len(data) > limit {
		return fmt.Errorf("%w: %d bytes of private data, and the limit is %d", ErrTooLarge, len(data), limit)
	}
	return nil
}

// A Wire is one of the soft provider's protocols.
type Wire string

// The wires, and the choice of any.
const (
	WireAuto   Wire = "auto"
	WireRoCE   Wire = "roce"
	WireDirect Wire = "direct"
	WireIWARP  Wire = "iwarp"
)

// SoftOnly reports whether asking for w rules out an RDMA device.
func (w Wire) SoftOnly() bool { return w == WireDirect || w == WireIWARP }

// A Provider finds devices for addresses and connects their queue pairs.
type Provider interface {
	// Resolve finds the device that reaches peer. It sends no request yet.
	Resolve(ctx context.Context, peer netip.AddrPort, opts Options) (Endpoint, error)
	// Listen takes requests at addr. The IPv6 wildcard covers both families.
	Listen(addr netip.AddrPort, opts Options) (Listener, error)
}

// Options apply to a dial, or to a listener and all that it accepts.
type Options struct {
	Device       string     // DEV[:PORT], for verbs; empty chooses by address
	Source       udp.Source // of a dial
	Wire         Wire
	MTU          int   // the largest to use; 0 takes the path's
	TrafficClass uint8 // the IP header's DSCP and ECN; 0 takes the dialer's, or the system's
	PeerTimeout  time.Duration
	PartitionKey uint16                // for ports connected by hand; 0 takes one that they share
	ServiceLevel uint8                 // likewise; at a listener, 0 takes the dialer's
	Tap          func(ipPacket []byte) // may be nil
	Warn         func(message string)
	TLS          *tls.Config // only with [WireIWARP]

	// These narrow and widen [WireAuto]. It also does without iWARP if MTU or Tap is set.
	NoRoCE, NoIWARP bool
	ListenTCP       bool // a listener takes iWARP from anybody, on the TCP port of its number
}

// DefaultPeerTimeout is the PeerTimeout of a program that sets none.
const DefaultPeerTimeout = 10 * time.Second

// CapMTU returns mtu, or the options' if that is set and lower.
func (o Options) CapMTU(mtu int) int { return min(mtu, cmp.Or(o.MTU, mtu)) }

// TriesForAnyPort bounds a listen at port 0. It needs one number in several port spaces,
// and a number that is free in the first may be taken in another.
const TriesForAnyPort = 8

// A Listener yields connection requests.
type Listener interface {
	// Next waits for a request. It returns net.ErrClosed after Close.
	Next() (Endpoint, error)
	Addr() netip.AddrPort
	// Providers names those that take requests, as a ConnInfo does.
	Providers() []string
	// Close leaves the endpoints that Next returned as they are.
	Close() error
}

// An Endpoint is one end of a connection, from before it is made.
type Endpoint interface {
	Device() Device
	// Info describes the connection. It is final once Establish returns.
	Info() ConnInfo
	// Establish dials or accepts, and returns when qp is connected at both ends.
	Establish(ctx context.Context, qp QP, privateData []byte) error
	// Reject turns down a request, in place of Establish.
	Reject(privateData []byte)
	// Disconnect does without waiting what must not be left undone if the process exits
	// before Close returns. With cutShort a Verbena peer gets ErrCutShort in place of
	// io.EOF, except through rdma_disconnect, which has no way to say so.
	Disconnect(cutShort bool)
	// Close disconnects, waiting briefly for the peer to confirm.
	Close() error
}

// A ConnInfo describes a connection.
type ConnInfo struct {
	Provider      string
	Device        string
	LinkLayer     string
	Wire          Wire
	MTU           int
	Local, Remote netip.AddrPort
	PrivateData   []byte // the peer's
	Lacks         Features
	TLS           *tls.ConnectionState // nil if it is not encrypted
}

// Features is a set of the things that an iWARP connection may lack, whatever its device can do.
type Features uint8

// The features. The public package documents them.
const (
	Atomics Features = 1 << iota
	Immediates
	Reads
	ConfirmsDelivery
	WaitsForReceiver
)

// CrowdedTimeout is how long a dialer that has shown no sign of life keeps its place
// while other requests wait. Forged or stalled ones would otherwise hold every place.
const CrowdedTimeout = 700 * time.Millisecond
