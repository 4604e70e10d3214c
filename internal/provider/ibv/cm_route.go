//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// A route is what the connection manager is asked to find a path for.
type route struct {
	port  *port
	local netip.Addr
	peer  netip.AddrPort
	opts  provider.Options
}

// resolve returns an identifier that is ready to connect.
func (r route) resolve(ctx context.Context) (*cmID, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.opts.PeerTimeout, r.unresolved(unix.ETIMEDOUT))
	defer cancel()
	id, err := r.resolveWith(ctx, func(id *cmID) error {
		return id.do(func(raw *abi.CMID) int32 { return rdmacm.resolveRoute(raw, milliseconds(r.opts.PeerTimeout)) })
	})
	if err != nil || r.opts.MTU == 0 || id.raw.Path == nil || mtuBytes(uint32(id.raw.Path.MTU)) <= r.opts.MTU {
		return id, err
	}
	// The request names the path's MTU, and a path can be set only in place of finding one.
	defer id.destroy()
	return r.resolveWith(ctx, func(narrow *cmID) error {
		return setOption(narrow, abi.RDMA_OPTION_IB, abi.RDMA_OPTION_IB_PATH, withMTU(id.raw.Path, r.opts.MTU))
	})
}

func (r route) resolveWith(ctx context.Context, findPath func(*cmID) error) (*cmID, error) {
	id, err := newID()
	if err != nil {
		return nil, err
	}
	err = id.setTrafficClass(r.opts.TrafficClass)
	if err == nil {
		err = r.findAddress(ctx, id)
	}
	if err == nil {
		err = r.step(ctx, id, findPath, abi.RDMA_CM_EVENT_ROUTE_RESOLVED)
	}
	if err != nil {
		id.destroy()
		return nil, err
	}
	return id, nil
}

// firstAddressWait is short, because the kernel misses an ARP reply that comes before rdma_resolve_ip
// has queued its request. It then looks again only when that request's time is up.
const firstAddressWait = 50 * time.Millisecond

// findAddress asks with a longer wait each time. A failure leaves the identifier bound, and ready to ask again.
func (r route) findAddress(ctx context.Context, id *cmID) error {
	local, peer := abi.NewSockaddr(netip.AddrPortFrom(r.local, 0)), abi.NewSockaddr(r.peer)
	for wait := firstAddressWait; ; wait *= 2 {
		err := r.step(ctx, id, func(id *cmID) error {
			return id.do(func(raw *abi.CMID) int32 { return rdmacm.resolveAddr(raw, local, peer, milliseconds(wait)) })
		}, abi.RDMA_CM_EVENT_ADDR_RESOLVED)
		if !errors.Is(err, provider.ErrTimeout) || ctx.Err() != nil || wait >= r.opts.PeerTimeout {
			return err
		}
	}
}

func (r route) step(ctx context.Context, id *cmID, begin func(*cmID) error, success uint32) error {
	if err := begin(id); err != nil {
		return r.unresolved(err)
	}
	event, err := id.next(ctx)
	if err == nil && event.kind != success {
		return r.unresolved(unix.Errno(max(event.status, -event.status)))
	}
	return err
}

func milliseconds(d time.Duration) int32 { return int32(min(d/time.Millisecond, math.MaxInt32)) }

func (r route) unresolved(cause error) error {
	if errors.Is(cause, unix.ETIMEDOUT) || errors.Is(cause, unix.EHOSTUNREACH) {
		return fmt.Errorf("%w: %v found no way from %v to %v; check that the host is up, and answers ping there",
			provider.ErrTimeout, r.port, r.local, r.peer.Addr())
	}
	return fmt.Errorf("find a path from %v on %v to %v: %w", r.local, r.port, r.peer.Addr(), cause)
}

// withMTU returns path as a PathRecord of the subnet administrator (IBTA 15.2.5.16).
func withMTU(path *abi.PathRec, mtu int) abi.PathData {
	const exactly = 2 << 6 // the selector above a six-bit value
	data := abi.PathData{
		Flags:   abi.IBV_PATH_FLAG_GMP | abi.IBV_PATH_FLAG_PRIMARY | abi.IBV_PATH_FLAG_BIDIRECTIONAL,
		DestGID: path.DestGID, SourceGID: path.SourceGID, DestLID: path.DestLID, SourceLID: path.SourceLID,
		TrafficClass: path.TrafficClass, Reversible: abi.IBV_PATH_RECORD_REVERSIBLE | 1, PKey: path.PKey,
		SL: [2]byte{0, path.SL}, MTU: exactly | uint8(mtuCode(mtu)), Rate: exactly | path.Rate,
		Lifetime: exactly | path.Lifetime,
	}
	binary.BigEndian.PutUint32(data.FlowAndHops[:], binary.BigEndian.Uint32(path.FlowLabel[:])<<8|uint32(path.HopLimit))
	return data
}

// pathMTU returns the MTU of a resolved or requested connection. iWARP has only the port's.
func (id *cmID) pathMTU(attr *abi.PortAttr) int {
	if id.raw.Path == nil {
		return mtuBytes(attr.ActiveMTU)
	}
	return mtuBytes(uint32(id.raw.Path.MTU))
}
