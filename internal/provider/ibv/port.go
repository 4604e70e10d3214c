//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// maxReads bounds outstanding READs and atomics. Most cards allow no more.
const maxReads = 16

// A port is the contract's Device, since a queue pair needs one before it can
// take receives.
type port struct {
	*adapter
	number   uint8
	ethernet bool
	limits   provider.Limits
}

func newPort(a *adapter, number uint8) (*port, error) {
	p := &port{adapter: a, number: number}
	attr, err := p.query()
	if err != nil {
		return nil, err
	}
	p.ethernet = attr.LinkLayer == abi.IBV_LINK_LAYER_ETHERNET
	p.limits = provider.Limits{
		// One request is kept for probes, and both queues may complete on one CQ.
		MaxDepth:        int(min(a.attr.MaxWR, a.attr.MaxCQE/2)) - 1,
		MaxSegments:     int(a.attr.MaxSGE),
		MaxReadSegments: int(max(a.attr.MaxReadSGE, 1)),
		MaxTransfer:     int(min(attr.MaxMessage, math.MaxInt32+1)),
		MaxInline:       1024, // a bound: each queue pair learns its own, and heeds that
		Atomics:         a.attr.AtomicCap != abi.IBV_ATOMIC_NONE,
		Immediates:      !a.iwarp,

		CopiedReceive:        a.quirks.copiedReceive(),
		SendInvalidate:       a.quirks.sendsInvalidate && a.attr.CapFlags&abi.IBV_DEVICE_MEM_MGT_EXTENSIONS != 0,
		ReadNeedsRemoteWrite: a.iwarp && !a.quirks.readsIntoLocalMemory,
		NoSendImm:            a.quirks.noSendImm(a.name, verbs.release),
	}
	return p, nil
}

func (p *port) Limits() provider.Limits { return p.limits }

func (p *port) String() string {
	if p.attr.Ports == 1 {
		return p.name
	}
	return p.fullName()
}

func (p *port) fullName() string { return fmt.Sprintf("%s:%d", p.name, p.number) }

func (p *port) query() (*abi.PortAttr, error) {
	attr := new(abi.PortAttr)
	if err := status(func() int32 { return verbs.queryPort(p.context, p.number, attr) }); err != nil {
		return nil, fmt.Errorf("query %v: %w", p, err)
	}
	return attr, nil
}

// active returns the port's present attributes, or why it carries no traffic.
func (p *port) active() (*abi.PortAttr, error) {
	attr, err := p.query()
	switch {
	case err != nil || attr.State == abi.IBV_PORT_ACTIVE:
		return attr, err
	case !p.ethernet && (attr.State == abi.IBV_PORT_INIT || attr.State == abi.IBV_PORT_ARMED):
		return nil, fmt.Errorf("%w: port %d of %s has a link, but no subnet manager has set it up; "+
			"run opensm on one machine of the fabric", unix.ENETDOWN, p.number, p.name)
	}
	return nil, fmt.Errorf("%w: port %d of %s is down; check its cable and the far end, and that 'ip link' shows it up",
		unix.ENETDOWN, p.number, p.name)
}

func (p *port) isDown() bool {
	_, err := p.active()
	return errors.Is(err, unix.ENETDOWN)
}

// reads returns how many READs and atomics may be outstanding, each way.
func (p *port) reads() uint8 {
	return uint8(min(p.attr.MaxQPInitRdAtom, p.attr.MaxQPRdAtom, maxReads))
}

func (p *port) describe() provider.ConnInfo {
	info := provider.ConnInfo{Provider: "verbs", Device: p.String(), LinkLayer: "InfiniBand"}
	if p.ethernet {
		info.LinkLayer = "Ethernet"
	}
	if p.iwarp {
		info.Lacks = provider.ConfirmsDelivery | provider.WaitsForReceiver
	}
	return info
}

func mtuBytes(code uint32) int { return wire.MinMTU << (max(code, abi.IBV_MTU_256) - abi.IBV_MTU_256) }

func mtuCode(bytes int) uint32 {
	return uint32(abi.IBV_MTU_256 + bits.TrailingZeros(uint(bytes/wire.MinMTU)))
}
