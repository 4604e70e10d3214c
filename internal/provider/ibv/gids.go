//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"fmt"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
)

const maxGIDs = 1024 // in use on one adapter

// A gid is an entry in a port's table. Its index changes when a link flaps, so it
// is looked up for each connection.
type gid struct {
	byhand.GID
	index uint8
}

func gidAddr(raw [16]byte) netip.Addr { return netip.AddrFrom16(raw).Unmap() }

// gids returns the port's addresses that this process can use, the best first.
func (p *port) gids() ([]gid, error) {
	switch {
	case p.iwarp:
		return nil, p.lacks("way to connect out of band, being iWARP; dial the peer's address on its network")
	case verbs.queryGIDTable == nil:
		return nil, fmt.Errorf("%w: connecting out of band needs rdma-core 32 or later", provider.ErrUnsupported)
	}
	entries := make([]abi.GIDEntry, maxGIDs)
	n := verbs.queryGIDTable(p.context, &entries[0], maxGIDs, 0, unsafe.Sizeof(entries[0]))
	if n < 0 {
		return nil, fmt.Errorf("read the GIDs of %v: %w", p, unix.Errno(-n))
	}
	var gids []gid
	ours := machineAddrs()
	for _, e := range entries[:n] {
		g := gid{byhand.GID{Kind: kindOf(e.Type), Addr: gidAddr(e.GID)}, uint8(e.Index)}
		// A RoCE table also holds the addresses of other network namespaces.
		foreign := p.ethernet && g.Addr.IsGlobalUnicast() &&
			!slices.ContainsFunc(ours, func(own netip.Prefix) bool { return own.Addr() == g.Addr })
		if e.Port == uint32(p.number) && e.Index == uint32(g.index) && !foreign {
			gids = append(gids, g)
		}
	}
	if len(gids) == 0 {
		return nil, fmt.Errorf("%v has no GID that this process can use; give it an interface in this network namespace", p)
	}
	slices.SortStableFunc(gids, func(a, b gid) int { return byhand.Compare(a.GID, b.GID) })
	return gids, nil
}

func kindOf(gidType uint32) byhand.Kind {
	switch gidType {
	case abi.IBV_GID_TYPE_ROCE_V1:
		return byhand.RoCEv1
	case abi.IBV_GID_TYPE_ROCE_V2:
		return byhand.RoCEv2
	}
	return byhand.InfiniBand
}

// speaks reports whether the port has a GID of that kind.
func (p *port) speaks(kind byhand.Kind) bool {
	gids, _ := p.gids()
	return slices.ContainsFunc(gids, func(g gid) bool { return g.Kind == kind })
}

// hasOnlyRoCEv1 is true of a ConnectX-3 that is not the Pro.
func (p *port) hasOnlyRoCEv1() bool { return p.speaks(byhand.RoCEv1) && !p.speaks(byhand.RoCEv2) }
