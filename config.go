package verbena

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
	"github.com/verbena-rdma/verbena/internal/secure"
)

// A Provider is a way of doing RDMA.
type Provider string

const (
	// ProviderAuto dials with verbs when the route to the peer leaves by an RDMA
	// device, and otherwise with soft. It listens on both.
	ProviderAuto Provider = "auto"
	// ProviderSoft is Verbena's own engine, on ordinary sockets.
	ProviderSoft Provider = "soft"
	// ProviderVerbs is the machine's RDMA devices.
	ProviderVerbs Provider = "verbs"
)

// A Wire is a protocol of the soft provider.
type Wire string

const (
	// WireAuto takes iwarp between two Verbena ends, and otherwise whichever wire reaches the
	// peer. Setting MTU, DCQCN or Tap at either end keeps it on UDP.
	WireAuto Wire = "auto"
	// WireIWARP is standard iWARP, on the TCP port of the listener's number.
	WireIWARP Wire = "iwarp"
	// WireRoCE is standard RoCEv2 on UDP 4791, which one process per address can hold.
	WireRoCE Wire = "roce"
	// WireDirect needs Verbena at both ends. It uses the listener's own UDP port,
	// and crosses NAT.
	WireDirect Wire = "direct"
)

const (
	defaultDepth      = 64
	defaultMaxMessage = 4096

	minPeerTimeout = 100 * time.Millisecond
	maxDepth       = 1<<16 - outboxSlots // a device may allow less
	maxMaxMessage  = 16 << 20
)

// A Config holds the options for dialing and listening. The zero value is ready
// to use.
type Config struct {
	// Provider is ProviderAuto if empty.
	Provider Provider
	// Device is the RDMA device to use, as "mlx5_0" or with a port as "mlx5_0:2".
	// It implies ProviderVerbs. If empty, the address decides.
	//
	// Where IP does not lead to the peer through the device, as on InfiniBand
	// without IPoIB, the peer must be Verbena: the two then connect their devices by
	// way of TCP, at the address and port that is dialed.
	Device string
	// LocalAddr, if set, is the address of this machine that a dial leaves from. It chooses the NIC,
	// and so the RDMA device, where several reach the peer. If Device names another device, it is
	// only the source of the TCP connection between the two. A listener must not have one.
	LocalAddr netip.Addr
	// PartitionKey and ServiceLevel are for InfiniBand ports that connect in that way, and make a dialer
	// do so. They imply ProviderVerbs. By default the ports take the first partition that they share, and
	// an end takes the service level of the other. The key's top bit does not matter, and the level is 0 to 15.
	PartitionKey uint16
	ServiceLevel uint8
	// Key, if set, encrypts the connections, and admits only peers that have the same key. It is
	// KeySize random bytes, and never a password: see [ReadKeyFile].
	//
	// With Key or TLS, the only wire is iwarp inside TLS 1.3, on the TCP port of the listener's
	// number. No RDMA device is used, and no plain connection is made or accepted.
	Key []byte
	// TLS is like Key, for certificates. A listener admits anybody unless its ClientAuth asks for
	// more. A dialer checks the host that it was given, unless ServerName is set. Verbena sets
	// the version and NextProtos, and resumes no sessions.
	TLS *tls.Config
	// Wire is WireAuto if empty.
	Wire Wire
	// ListenTCP makes a listener with WireAuto take the TCP port of its number too. Then iWARP
	// devices can reach it, and so can dialers that UDP does not get through for. Without it,
	// the listener takes another TCP port, only for dialers that have reached it by UDP.
	ListenTCP bool
	// NoRoCE keeps WireAuto from using UDP 4791, which one process per address can hold.
	NoRoCE bool
	// MTU caps the payload of a packet: 256, 512, 1024, 2048 or 4096. Zero takes
	// the largest that the path carries. Set it at the dialer: a listener can lower it
	// only when both ends are soft, or connect by way of TCP.
	MTU int
	// TrafficClass marks this end's data packets: DSCP times four, plus the ECN
	// bits, which DCQCN sets for itself. Zero takes the system's default, and on a
	// listener the dialer's class.
	TrafficClass uint8
	// DCQCN is the congestion control of the wires on UDP, where it is on by default.
	// The iwarp wire has TCP's.
	DCQCN DCQCN
	// PeerTimeout bounds a dial, a peer's silence, and how long Close waits for a peer
	// that takes no data. It is 10 s by default, and at least 100 ms. Unless it is
	// more than that default, a card may give up on a silent peer sooner.
	PeerTimeout time.Duration

	// SendDepth is how many operations other than receives Post takes before
	// their completions are collected. RecvDepth is the same for receives. Both
	// are 64 by default. A listener lowers them for a device that allows less: see [Info].
	SendDepth, RecvDepth int
	// MaxMessage is the largest message for Send and Recv, and must be the same at
	// both ends. It is 4 KiB by default, and at most 16 MiB.
	MaxMessage int

	// Domain, if set, lets these connections share regions and keys.
	Domain *Domain
	// Queue, if set, collects the completions of all these connections.
	Queue *Queue

	// Setup, if set, gets each connection before the peer can send. It may make
	// regions, post receives, read the dialer's private data from Info, and call
	// SetPrivateData and SetValue. An error cancels the connection. On a listener a
	// [RejectedError] tells the dialer why, and any other goes to Warn.
	//
	// A listener runs many at once. Setup may run for a connection that never
	// comes up, which is then closed: see [Conn.Done]. So one Dial may run it more than once.
	Setup func(*Conn) error

	// Tap, if set, sees every packet on the soft provider's sockets that these
	// connections use, with IP and UDP headers rebuilt. It runs on the data path,
	// perhaps on several goroutines, and must not keep the packet or call this
	// package.
	Tap func(ipPacket []byte)
	// Warn gets conditions that limit what works without being errors. By default
	// they go to package log. It may be called from any goroutine, even just after a Close.
	Warn func(message string)

	dcqcn *provider.DCQCN // what DCQCN comes to; nil if off
}

// withDefaults returns a checked copy of cfg with every default filled in.
func (cfg Config) withDefaults(r role) (*Config, error) {
	if err := cfg.protect(); err != nil {
		return nil, err
	}
	cfg.Provider = cmp.Or(cfg.Provider, ProviderAuto)
	if cfg.needsDevice() && cfg.Provider == ProviderAuto {
		cfg.Provider = ProviderVerbs
	}
	cfg.Wire = cmp.Or(cfg.Wire, WireAuto)
	cfg.PeerTimeout = cmp.Or(cfg.PeerTimeout, provider.DefaultPeerTimeout)
	cfg.SendDepth = cmp.Or(cfg.SendDepth, defaultDepth)
	cfg.RecvDepth = cmp.Or(cfg.RecvDepth, defaultDepth)
	cfg.MaxMessage = cmp.Or(cfg.MaxMessage, defaultMaxMessage)
	if cfg.Warn == nil {
		cfg.Warn = func(message string) { log.Print("verbena: ", message) }
	}
	var err error
	cfg.dcqcn, err = cfg.DCQCN.resolve()
	return &cfg, cmp.Or(cfg.check(), cfg.checkTLS(r), cfg.checkLocalAddr(r), err)
}

func (cfg *Config) needsDevice() bool {
	return cfg.Device != "" || cfg.PartitionKey != 0 || cfg.ServiceLevel != 0
}

// protect turns Key into TLS, and narrows cfg to the one wire that has it.
func (cfg *Config) protect() error {
	switch {
	case cfg.Key == nil && cfg.TLS == nil:
		return nil
	case cfg.Key != nil && cfg.TLS != nil:
		return fmt.Errorf("%w: set Key or TLS, not both", ErrInvalid)
	case cfg.Key != nil && len(cfg.Key) != KeySize: // an empty one must not mean no encryption
		return fmt.Errorf("%w: Key has %d bytes, and must have %d random ones; read a key file with ReadKeyFile", ErrInvalid, len(cfg.Key), KeySize)
	case cfg.Provider == ProviderVerbs, cfg.needsDevice():
		return fmt.Errorf("%w: an RDMA device cannot encrypt, so Key and TLS need the soft provider", ErrInvalid)
	case cfg.Wire == WireRoCE, cfg.Wire == WireDirect:
		return fmt.Errorf("%w: the %s wire cannot encrypt, so Key and TLS need iwarp", ErrInvalid, cfg.Wire)
	case cfg.Key != nil:
		cfg.TLS = secure.ForKey(cfg.Key)
	}
	if cmp.Or(cfg.Wire, WireAuto) == WireAuto {
		cfg.Wire = WireIWARP
	}
	return nil
}

func (cfg Config) checkTLS(r role) error {
	if cfg.TLS == nil {
		return nil
	}
	if err := secure.Check(cfg.TLS, r == accepting); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func (cfg Config) checkLocalAddr(r role) error {
	switch {
	case cfg.LocalAddr.IsValid() && r == accepting:
		return fmt.Errorf("%w: LocalAddr is for dialing; give Listen the address to listen at", ErrInvalid)
	case cfg.LocalAddr.Unmap().IsUnspecified():
		return fmt.Errorf("%w: LocalAddr %v names no interface; leave it unset for any", ErrInvalid, cfg.LocalAddr)
	}
	return nil
}

func (cfg Config) check() error {
	switch {
	case !slices.Contains([]Provider{ProviderAuto, ProviderSoft, ProviderVerbs}, cfg.Provider):
		return fmt.Errorf("%w: provider %q is not auto, soft or verbs", ErrInvalid, cfg.Provider)
	case !slices.Contains([]Wire{WireAuto, WireIWARP, WireRoCE, WireDirect}, cfg.Wire):
		return fmt.Errorf("%w: wire form %q is not auto, iwarp, roce or direct", ErrInvalid, cfg.Wire)
	case cfg.Device != "" && cfg.Provider == ProviderSoft:
		return fmt.Errorf("%w: device %q needs the verbs provider, not soft", ErrInvalid, cfg.Device)
	case cfg.needsDevice() && cfg.Provider == ProviderSoft:
		return fmt.Errorf("%w: PartitionKey and ServiceLevel need the verbs provider, not soft", ErrInvalid)
	case cfg.PartitionKey == host.FullMember:
		return fmt.Errorf("%w: PartitionKey %#x names no partition", ErrInvalid, cfg.PartitionKey)
	case cfg.ServiceLevel > byhand.MaxServiceLevel:
		return fmt.Errorf("%w: ServiceLevel is %d; use 0 to %d", ErrInvalid, cfg.ServiceLevel, byhand.MaxServiceLevel)
	case provider.Wire(cfg.Wire).SoftOnly() && cfg.Provider == ProviderVerbs:
		return fmt.Errorf("%w: the %s wire form needs the soft provider, not an RDMA device", ErrInvalid, cfg.Wire)
	case cfg.Wire == WireIWARP && (cfg.MTU != 0 || cfg.Tap != nil || len(cfg.DCQCN.Params) > 0):
		return fmt.Errorf("%w: the iwarp wire runs on TCP, so it has no RDMA MTU, DCQCN or packet tap; "+
			"leave those out, or use another wire", ErrInvalid)
	case cfg.Wire == WireRoCE && cfg.NoRoCE:
		return fmt.Errorf("%w: NoRoCE rules out the roce wire", ErrInvalid)
	case !slices.Contains([]int{0, 256, 512, 1024, 2048, 4096}, cfg.MTU):
		return fmt.Errorf("%w: MTU %d is not 256, 512, 1024, 2048 or 4096", ErrInvalid, cfg.MTU)
	case cfg.PeerTimeout < minPeerTimeout:
		return fmt.Errorf("%w: PeerTimeout is %v; the least is %v", ErrInvalid, cfg.PeerTimeout, minPeerTimeout)
	case min(cfg.SendDepth, cfg.RecvDepth) < 0 || max(cfg.SendDepth, cfg.RecvDepth) > maxDepth:
		return fmt.Errorf("%w: SendDepth is %d and RecvDepth %d; use 1 to %d",
			ErrInvalid, cfg.SendDepth, cfg.RecvDepth, maxDepth)
	case cfg.MaxMessage < 0 || cfg.MaxMessage > maxMaxMessage:
		return fmt.Errorf("%w: MaxMessage is %d; use 1 to %d, and Post or Write for more",
			ErrInvalid, cfg.MaxMessage, maxMaxMessage)
	}
	return nil
}

func (cfg Config) options() provider.Options {
	return provider.Options{
		Device:       cfg.Device,
		PartitionKey: cfg.PartitionKey,
		ServiceLevel: cfg.ServiceLevel,
		TrafficClass: cfg.TrafficClass,
		Wire:         provider.Wire(cfg.Wire),
		MTU:          cfg.MTU,
		PeerTimeout:  cfg.PeerTimeout,
		Tap:          cfg.Tap,
		TLS:          cfg.TLS,
		Warn:         cfg.Warn,
		NoRoCE:       cfg.NoRoCE,
		NoIWARP:      cfg.dcqcn != provider.DefaultDCQCN,
		ListenTCP:    cfg.ListenTCP,
	}
}
