/* Memory windows. */
#include "front.h"
#include "loader.h"

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return ENGINE_NEW(struct ibv_mw, verbenaAllocMW, pd, type);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return as_errno(ENGINE(verbenaDeallocMW, mw));
}

/* Binds a type 1 window. If the completion then fails, it is for the program to restore the key (ibv_bind_mw(3)). */
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info },
	};

	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return refuse("ibv_bind_mw", "a type 1 window cannot be zero-based", EINVAL);
	int err = ibv_post_send(qp, &wr, &bad);
	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	return err;
}

void add_windows(struct verbs_context *extended)
{
	struct ibv_context_ops *ops = &extended->context.ops;

	ops->alloc_mw = alloc_mw;
	ops->dealloc_mw = dealloc_mw;
	ops->bind_mw = bind_mw;
}
