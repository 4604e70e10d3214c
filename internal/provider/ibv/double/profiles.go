//go:build linux && (amd64 || arm64) && !noverbs

package double

// A Profile is what one driver and card do differently from the others. The sources are Linux 6.12's
// drivers/infiniband/hw, and rdma-core's providers in the release that Library names.
type Profile struct {
	Library string // the file of libibverbs, whose name has rdma-core's release

	vendor uint32
	iwarp  bool
	roce   []uint32 // the types of GID on an Ethernet port

	maxWR, maxCQE, maxSGE, maxReadSGE, maxReads int32
	maxInline                                   uint32
	// sendBlocks returns the room that one request takes, if maxWR counts blocks of 64 bytes.
	sendBlocks func(segments, inline uint32) uint32

	atomics, resizeCQ      bool
	sendImm, writeImm      bool
	memoryExtensions       bool // IBV_DEVICE_MEM_MGT_EXTENSIONS
	refusesSendInvalidate  bool
	refusesPostsAfterError bool
	// destroyWaitsForDial says that ibv_destroy_qp blocks while the connection manager has the queue pair.
	destroyWaitsForDial bool

	inlinesFirstSegment   bool // and drops the others
	takesSendImmForWrite  bool // in the receiver's completion
	fencesOnlySends       bool
	emptyHasEarlierLength bool // that of the request before it in the chain
}

const (
	rdmaCore39 = "libibverbs.so.1.14.39.0" // Ubuntu 22.04
	rdmaCore44 = "libibverbs.so.1.14.44.0" // Debian 12
	rdmaCore47 = "libibverbs.so.1.14.47.0"
)

// The cards. Where a driver passes on a limit from firmware, the number here is our guess.
var (
	// ConnectX3 has RoCE v1 only. Its firmware may lack the memory extensions (mlx4_ib_query_device),
	// so this one does. MLX4_MAX_SGE_RD is 30.
	ConnectX3 = Profile{
		Library: rdmaCore44, vendor: 0x02c9, roce: roceV1,
		maxWR: 16351, maxCQE: 1<<22 - 1, maxSGE: 32, maxReadSGE: 30, maxReads: 16, maxInline: 1024,
		atomics: true, resizeCQ: true, sendImm: true, writeImm: true, refusesSendInvalidate: true,
	}

	// ConnectX5 counts its send queue in blocks (mlx5_calc_sq_size), and older kernels give that count as max_qp_wr.
	ConnectX5 = Profile{
		Library: rdmaCore44, vendor: 0x02c9, roce: roceV1AndV2,
		maxWR: 32768, maxCQE: 1<<22 - 1, maxSGE: 30, maxReadSGE: 30, maxReads: 16, maxInline: 828, sendBlocks: mlx5Blocks,
		atomics: true, resizeCQ: true, sendImm: true, writeImm: true, memoryExtensions: true,
	}

	// E810 is irdma in RoCE mode. The limits are those of user.h, defs.h and icrdma_hw.h.
	E810 = Profile{
		Library: rdmaCore44, vendor: 0x8086, roce: roceV2,
		maxWR: (32768 - 258) / 8, maxCQE: 1<<20 - 2, maxSGE: 13, maxReadSGE: 13, maxReads: 127, maxInline: 101,
		resizeCQ: true, sendImm: true, writeImm: true, memoryExtensions: true,
	}

	// E810Old has the faults of irdma_upost_send and irdma_uk_cq_poll_cmpl in rdma-core 39.0.
	E810Old = E810.with(func(p *Profile) {
		p.Library, p.inlinesFirstSegment, p.takesSendImmForWrite = rdmaCore39, true, true
	})

	// X722 is irdma's iWARP card, with the limits of i40iw_hw.h. It lacks IRDMA_FEATURE_CQ_RESIZE.
	X722 = Profile{
		Library: rdmaCore44, vendor: 0x8086, iwarp: true,
		maxWR: (2048 - 258) / 2, maxCQE: 1<<20 - 2, maxSGE: 3, maxReadSGE: 1, maxReads: 63, maxInline: 48,
		memoryExtensions: true, destroyWaitsForDial: true,
	}

	// NetXtreme is bnxt_re, whose kernel driver claims the memory extensions, while bnxt_re_post_send
	// has no case for a send with invalidate.
	NetXtreme = Profile{
		Library: rdmaCore44, vendor: 0x14e4, roce: roceV1AndV2,
		maxWR: 65406, maxCQE: 1<<20 - 1, maxSGE: 6, maxReadSGE: 6, maxReads: 126, maxInline: 96,
		atomics: true, sendImm: true, writeImm: true, memoryExtensions: true,
		refusesSendInvalidate: true, refusesPostsAfterError: true,
	}

	// NetXtremeNewer can resize, and has the fault that rdma-core's commit 68f59cd6b mends.
	NetXtremeNewer = NetXtreme.with(func(p *Profile) {
		p.Library, p.resizeCQ, p.emptyHasEarlierLength = rdmaCore47, true, true
	})

	// Chelsio is cxgb4: see c4iw_query_device, t4.h and c4iw_post_send.
	Chelsio = Profile{
		Library: rdmaCore44, vendor: 0x1425, iwarp: true,
		maxWR: 8190, maxCQE: 65518, maxSGE: 4, maxReadSGE: 1, maxReads: 32, maxInline: 280,
		memoryExtensions: true, refusesPostsAfterError: true, fencesOnlySends: true,
	}
)

// Drivers has one card for each way in which the five drivers run.
var Drivers = map[string]Profile{
	"mlx4": ConnectX3, "mlx5": ConnectX5, "irdma": E810, "irdma-iwarp": X722, "bnxt_re": NetXtreme, "cxgb4": Chelsio,
}

func (p Profile) with(change func(*Profile)) Profile {
	change(&p)
	return p
}

// IWARP reports whether the card is an iWARP one.
func (p Profile) IWARP() bool { return p.iwarp }

// mlx5Blocks follows mlx5_calc_send_wqe. The headers have room for binding a memory window.
func mlx5Blocks(segments, inline uint32) uint32 {
	const headers = 192
	size := 16 * segments
	if inline > 0 {
		size = max(size, (4+inline+15)&^15)
	}
	return (headers + size + 63) / 64
}
