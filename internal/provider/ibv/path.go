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

const (
	maxGIDs  = 1024 // in use on one adapter
	hopLimit = 64
)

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
		return nil, p.lacks("way to connect by hand, being iWARP; dial the peer's address on its network")
	case verbs.queryGIDTable == nil:
		return nil, fmt.Errorf("%w: connecting by hand needs rdma-core 32 or later", provider.ErrUnsupported)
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

// Connect takes RoCE v2 where the local GID exists in both versions.
func (qp *queuePair) Connect(path provider.Path) error {
	if path.MTU < minMTU || path.MTU > maxMTU || path.MTU&(path.MTU-1) != 0 {
		return fmt.Errorf("MTU %d is not 256, 512, 1024, 2048 or 4096", path.MTU)
	}
	gids, err := qp.port.gids()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(gids, func(g gid) bool { return g.Addr == path.Local.WithZone("") })
	if i < 0 {
		return fmt.Errorf("%v is not a GID of %v; `verbena devices` lists them", path.Local, qp.port)
	}
	link := qp.port.describe()
	link.Local, link.Remote, link.MTU = netip.AddrPortFrom(path.Local, 0), netip.AddrPortFrom(path.Remote, 0), path.MTU
	reads := uint8(min(path.MaxReads, int(qp.port.reads())))
	if err := qp.follow(path, gids[i], link, terms{readsSent: reads, readsTaken: reads, patience: path.PeerTimeout}); err != nil {
		return err
	}
	qp.keepAlive(path.PeerTimeout)
	return nil
}

// follow connects the queue pair along path, from one of its port's GIDs.
func (qp *queuePair) follow(path provider.Path, from gid, link provider.Link, on terms) error {
	p := qp.port
	attr, err := p.active()
	if err != nil {
		return err
	}
	receive := transition{
		attr: abi.QPAttr{
			State: abi.IBV_QPS_RTR, PathMTU: mtuCode(path.MTU), DestQP: path.RemoteQP, RecvPSN: path.RemotePSN,
			PathPort: p.number, DestLID: path.RemoteLID, DestGID: path.Remote.As16(), GIDIndex: from.index, HopLimit: hopLimit,
		},
		mask: abi.IBV_QP_STATE | abi.IBV_QP_AV | abi.IBV_QP_PATH_MTU | abi.IBV_QP_DEST_QPN | abi.IBV_QP_RQ_PSN |
			abi.IBV_QP_MAX_DEST_RD_ATOMIC | abi.IBV_QP_MIN_RNR_TIMER,
	}
	// Within an InfiniBand subnet the LID is enough, and saves 40 bytes a packet.
	const subnetBits = 64
	sameSubnet := netip.PrefixFrom(from.Addr, subnetBits).Contains(path.Remote)
	if p.ethernet || !sameSubnet || attr.Flags&abi.IBV_QPF_GRH_REQUIRED != 0 {
		receive.attr.IsGlobal = 1
	}
	send := transition{
		attr: abi.QPAttr{State: abi.IBV_QPS_RTS, SendPSN: path.LocalPSN},
		mask: abi.IBV_QP_STATE | abi.IBV_QP_SQ_PSN | abi.IBV_QP_TIMEOUT | abi.IBV_QP_RETRY_CNT | abi.IBV_QP_RNR_RETRY |
			abi.IBV_QP_MAX_QP_RD_ATOMIC,
	}
	return qp.start(link, on, receive, send)
}
