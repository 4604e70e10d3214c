//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"fmt"
	"os"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// quirks are the ways in which drivers differ that no query tells. The zero value is what is safe
// for a card that we know nothing of. Sources are in rdma-core's providers and Linux's drivers/infiniband.
type quirks struct {
	// software devices take a retry count of 7 for ever (rxe_completer).
	software bool

	// sendsInvalidate says that a send with invalidate works, if the device also claims the memory
	// extensions. bnxt_re claims them, and its library has no such opcode (bnxt_re_post_send). siw
	// refuses such a send if it is inline (siw_activate_tx_from_sq).
	sendsInvalidate bool

	// readsIntoLocalMemory exempts a device from iWARP's rule that the memory which a read fills must
	// allow remote writes (rdma_rw_init_one_mr). siw checks only the local right (siw_proc_rresp).
	readsIntoLocalMemory bool

	// completesAheadOfReads: siw completes a send or a write as soon as TCP has it, though an earlier
	// read is not done (siw_qp_sq_process).
	completesAheadOfReads bool

	// stallsOnReadLimit: while a read waits for the limit on outstanding ones, siw sends nothing, not
	// even the answers to its peer's (siw_activate_tx_from_sq). Two such ends deadlock.
	stallsOnReadLimit bool

	// lendsUnsignaledPages: siw gives TCP the very pages of an unsignaled request (siw_prepare_fpdu). A later
	// request then completes while TCP still has them, and the peer gets whatever they are reused for.
	lendsUnsignaledPages bool

	// needsSegment: siw's library refuses a receive that has none (push_recv_wqe). A read that has
	// none gets that of an earlier request (push_send_wqe, siw_qp_prepare_tx).
	needsSegment bool

	// emptyStartsChain: bnxt_re before rdma-core 50 gives an empty request the length of the one
	// before it in the same call (commit 68f59cd6b).
	emptyStartsChain bool

	// slowResize: bnxt_re waits for a completion queue's resize in steps of 100 ms, with that queue
	// locked (bnxt_re_resize_cq_complete).
	slowResize bool

	// scattersToCQE: a ConnectX puts a message of up to 64 bytes into the completion, and libmlx5
	// copies it out from there (mlx5dv_create_qp(3)). It would do the same to the answers of READs and
	// atomics, but only on a queue pair made with sq_sig_all.
	scattersToCQE bool

	// sendImmFixedIn has the first good minor release for each major one of rdma-core in which irdma
	// reports a received send with an immediate as a write (commit c8b3aca85 and its backports).
	sendImmFixedIn map[int]int
}

// quirksByVendor is keyed by ibv_device_attr.vendor_id.
var quirksByVendor = map[uint32]quirks{
	0x02c9:   mellanox,                                                                                              // mlx4 and mlx5, by the maker's OUI
	0x15b3:   mellanox,                                                                                              // and by its PCI number
	0x8086:   {sendsInvalidate: true, sendImmFixedIn: map[int]int{37: 5, 38: 4, 39: 3, 40: 2, 41: 2, 42: 2, 43: 1}}, // irdma
	0x14e4:   {emptyStartsChain: true, slowResize: true},                                                            // bnxt_re
	0x1425:   {sendsInvalidate: true},                                                                               // cxgb4
	0xffffff: {software: true, sendsInvalidate: true},                                                               // rxe
	0x626d74: siw,
}

var (
	mellanox = quirks{sendsInvalidate: true, scattersToCQE: true}
	siw      = quirks{
		software: true, readsIntoLocalMemory: true, completesAheadOfReads: true, stallsOnReadLimit: true,
		lendsUnsignaledPages: true, needsSegment: true,
	}
)

// copiedReceive returns [provider.Limits.CopiedReceive].
func (q quirks) copiedReceive() int {
	if q.scattersToCQE && os.Getenv("MLX5_SCATTER_TO_CQE") != "0" {
		return 64
	}
	return 0
}

// noSendImm returns [provider.Limits.NoSendImm]. The fault is the receiver's, whose library is likely to be ours.
func (q quirks) noSendImm(device string, r release) error {
	if fixed := q.sendImmFixedIn[r.major]; r.minor < fixed {
		return fmt.Errorf("%w: with rdma-core %d.%d, %s loses a message that has an immediate; "+
			"install rdma-core %[2]d.%[5]d or 44 at both ends", provider.ErrUnsupported, r.major, r.minor, device, fixed)
	}
	return nil
}
