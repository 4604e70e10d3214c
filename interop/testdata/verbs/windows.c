/* The rules of memory windows. "common" holds on rxe too, and "manual" has those that rxe does not keep. */
#include "rig.h"

#include <stdbool.h>

enum { AT = 4096, LENGTH = 8192, WRITABLE = IBV_ACCESS_REMOTE_WRITE };

/* a uses the windows that b binds to region. */
static struct end a, b;
static struct ibv_mr *region;
static char *lent;

static void reconnect(void)
{
	new_pair(&a, &b, IBV_QPT_RC, NULL);
	memset(a.memory, 42, SIZE);
}

static struct ibv_mw *begin(enum ibv_mw_type type, int region_rights)
{
	struct ibv_mw *mw = ibv_alloc_mw(pd, type);

	reconnect();
	CHECK(mw && (region = ibv_reg_mr(pd, map(PROT_READ | PROT_WRITE), SIZE, region_rights)));
	lent = (char *)region->addr + AT;
	return mw;
}

static enum ibv_wc_status run_local(struct end *e, struct ibv_send_wr wr, enum ibv_wc_opcode opcode)
{
	struct ibv_send_wr *bad;

	wr.send_flags = IBV_SEND_SIGNALED;
	CHECK(ibv_post_send(e->qp, &wr, &bad) == 0);
	struct ibv_wc wc = completion(e);
	CHECK(wc.status != IBV_WC_SUCCESS || wc.opcode == opcode);
	return wc.status;
}

/* rxe flushes a local operation that fails, like the requests after it. */
static bool failed(enum ibv_wc_status got, enum ibv_wc_status want)
{
	bool on_rxe = strncmp(ibv_get_device_name(context->device), "rxe", 3) == 0;

	return got == want || (on_rxe && got == IBV_WC_WR_FLUSH_ERR);
}

static enum ibv_wc_status bind_window(struct ibv_mw *mw, uint64_t length, unsigned int rights)
{
	struct ibv_mw_bind_info info = { region, (uintptr_t)lent, length, rights };
	uint32_t key = ibv_inc_rkey(mw->rkey);

	if (mw->type == IBV_MW_TYPE_1) {
		CHECK(ibv_bind_mw(b.qp, mw, &(struct ibv_mw_bind){ 1, IBV_SEND_SIGNALED, info }) == 0);
		return completion(&b).status;
	}
	enum ibv_wc_status status = run_local(&b, (struct ibv_send_wr){ .opcode = IBV_WR_BIND_MW, .bind_mw = { mw, key, info } }, IBV_WC_BIND_MW);
	if (status == IBV_WC_SUCCESS)
		mw->rkey = key;
	return status;
}

static struct ibv_mw *begin_bound(enum ibv_mw_type type, unsigned int rights)
{
	struct ibv_mw *mw = begin(type, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	CHECK(bind_window(mw, LENGTH, rights) == IBV_WC_SUCCESS);
	return mw;
}

static enum ibv_wc_status invalidate(uint32_t key)
{
	return run_local(&b, (struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = key }, IBV_WC_LOCAL_INV);
}

/* A refusal fails both queue pairs. */
static bool allows(enum ibv_wr_opcode opcode, uint32_t key, void *addr, uint32_t length)
{
	post(&a, length, (struct ibv_send_wr){ .opcode = opcode, .wr.rdma = { (uintptr_t)addr, key } });
	enum ibv_wc_status status = completion(&a).status;
	CHECK(status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR);
	return status == IBV_WC_SUCCESS;
}

static bool writes(uint32_t key)
{
	return allows(IBV_WR_RDMA_WRITE, key, lent, LENGTH);
}

static struct ibv_wc send_invalidate(uint32_t key)
{
	post_receive(&b);
	post(&a, 3000, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = key });
	completion(&a);
	return completion(&b);
}

static void type_1(void)
{
	struct ibv_mw *mw = begin_bound(IBV_MW_TYPE_1, WRITABLE);
	uint32_t old = mw->rkey;

	CHECK(writes(old) && lent[0] == 42 && lent[LENGTH - 1] == 42 && lent[LENGTH] == 0);
	reconnect();
	CHECK(writes(old));
	CHECK(bind_window(mw, LENGTH, WRITABLE) == IBV_WC_SUCCESS && writes(mw->rkey) && !writes(old));
	reconnect();
	CHECK(!allows(IBV_WR_RDMA_READ, mw->rkey, lent, 8));
	reconnect();
	CHECK(failed(invalidate(mw->rkey), IBV_WC_LOC_QP_OP_ERR));
	reconnect();
	CHECK(bind_window(mw, 0, 0) == IBV_WC_SUCCESS && !writes(mw->rkey));
	CHECK(ibv_dereg_mr(region) == 0 && ibv_dealloc_mw(mw) == 0);
}

static void type_2(void)
{
	struct ibv_mw *mw = begin_bound(IBV_MW_TYPE_2, WRITABLE);

	CHECK(writes(mw->rkey) && invalidate(mw->rkey) == IBV_WC_SUCCESS);
	CHECK(bind_window(mw, LENGTH, WRITABLE) == IBV_WC_SUCCESS && writes(mw->rkey));
	struct ibv_wc wc = send_invalidate(mw->rkey);
	CHECK(wc.status == IBV_WC_SUCCESS && wc.invalidated_rkey == mw->rkey && !writes(mw->rkey));

	reconnect();
	CHECK(bind_window(mw, LENGTH, WRITABLE | IBV_ACCESS_ZERO_BASED) == IBV_WC_SUCCESS);
	a.memory[0] = 7;
	CHECK(allows(IBV_WR_RDMA_WRITE, mw->rkey, (void *)16, 1) && lent[16] == 7);
	CHECK(failed(bind_window(mw, LENGTH, WRITABLE), IBV_WC_MW_BIND_ERR));
	CHECK(ibv_dealloc_mw(mw) == 0);

	mw = begin_bound(IBV_MW_TYPE_2, WRITABLE);
	reconnect();
	CHECK(!writes(mw->rkey) && ibv_dealloc_mw(mw) == 0);

	mw = begin_bound(IBV_MW_TYPE_2, WRITABLE);
	uint32_t key = mw->rkey;
	CHECK(writes(key) && ibv_dealloc_mw(mw) == 0 && !writes(key));
}

static void bad_binds(void)
{
	const int all = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

	CHECK(!ibv_alloc_mw(pd, 3));
	CHECK(failed(bind_window(begin(IBV_MW_TYPE_1, RIGHTS), LENGTH, WRITABLE), IBV_WC_MW_BIND_ERR));
	CHECK(failed(bind_window(begin(IBV_MW_TYPE_1, IBV_ACCESS_MW_BIND), LENGTH, WRITABLE), IBV_WC_MW_BIND_ERR));
	CHECK(failed(bind_window(begin(IBV_MW_TYPE_2, all), SIZE - AT + 1, WRITABLE), IBV_WC_MW_BIND_ERR));
	CHECK(failed(bind_window(begin(IBV_MW_TYPE_2, all), 0, WRITABLE), IBV_WC_MW_BIND_ERR));
	reconnect();
	CHECK(failed(invalidate(b.mr->rkey), IBV_WC_LOC_QP_OP_ERR));
}

static void common(void)
{
	struct ibv_device_attr device;

	open_device();
	CHECK(ibv_query_device(context, &device) == 0 && device.max_mw > 0);
	CHECK(device.device_cap_flags & IBV_DEVICE_MEM_WINDOW && device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B);
	type_1();
	type_2();
	bad_binds();
}

/* rxe checks an access against the region's bounds only. */
static void bounds(void)
{
	uint32_t key = begin_bound(IBV_MW_TYPE_1, WRITABLE)->rkey;

	CHECK(!allows(IBV_WR_RDMA_WRITE, key, lent + 1, LENGTH) && lent[1] == 0);
	reconnect();
	CHECK(!allows(IBV_WR_RDMA_WRITE, key, lent - 1, 1) && lent[-1] == 0);
	CHECK(failed(bind_window(begin(IBV_MW_TYPE_2, RIGHTS | IBV_ACCESS_MW_BIND), -1, WRITABLE), IBV_WC_MW_BIND_ERR));
	CHECK(failed(bind_window(begin(IBV_MW_TYPE_2, RIGHTS | IBV_ACCESS_MW_BIND), SIZE, IBV_ACCESS_ZERO_BASED), IBV_WC_MW_BIND_ERR));
}

static void builders(void)
{
	struct ibv_mw *mw = begin(IBV_MW_TYPE_2, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	struct ibv_mw_bind_info info = { region, (uintptr_t)lent, LENGTH, WRITABLE };
	struct ibv_qp_init_attr_ex init = {
		.send_cq = b.cq, .recv_cq = b.cq, .cap = { DEPTH, DEPTH, 1, 1 }, .qp_type = IBV_QPT_RC, .pd = pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV,
	};

	a = new_end(IBV_QPT_RC, NULL);
	CHECK((b.qp = ibv_create_qp_ex(context, &init)));
	initialize(b.qp);
	make_ready(&a, b.qp->qp_num);
	make_ready(&b, a.qp->qp_num);
	struct ibv_qp_ex *q = ibv_qp_to_qp_ex(b.qp);
	ibv_wr_start(q);
	q->wr_flags = 0;
	ibv_wr_bind_mw(q, mw, mw->rkey ^ 1, &info);
	ibv_wr_local_inv(q, mw->rkey ^ 1);
	q->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_bind_mw(q, mw, mw->rkey ^ 2, &info);
	CHECK(ibv_wr_complete(q) == 0);
	success(&b, IBV_WC_BIND_MW);
	CHECK(writes(mw->rkey ^ 2) && !writes(mw->rkey ^ 1));
}

static void manual(void)
{
	open_device();
	bounds();
	builders();

	struct ibv_mw *mw = begin_bound(IBV_MW_TYPE_2, WRITABLE);
	CHECK(ibv_dereg_mr(region) == EBUSY && writes(mw->rkey));
	CHECK(ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0) == IBV_REREG_MR_ERR_CMD && errno == EBUSY);
	CHECK(send_invalidate(mw->rkey).wc_flags & IBV_WC_WITH_INV && ibv_dereg_mr(region) == 0);

	/* Only the peer that a type 2 window serves may invalidate it. */
	mw = begin_bound(IBV_MW_TYPE_2, WRITABLE);
	reconnect();
	CHECK(send_invalidate(mw->rkey).status != IBV_WC_SUCCESS && ibv_dereg_mr(region) == EBUSY);
	CHECK(send_invalidate(begin_bound(IBV_MW_TYPE_1, WRITABLE)->rkey).status != IBV_WC_SUCCESS);

	/* A window's key is no local key. */
	mw = begin_bound(IBV_MW_TYPE_1, WRITABLE);
	b.memory = lent;
	b.mr = &(struct ibv_mr){ .lkey = mw->rkey };
	post(&b, 8, one_sided(IBV_WR_RDMA_WRITE, &a));
	CHECK(completion(&b).status == IBV_WC_LOC_PROT_ERR);

	struct ibv_pd *other = ibv_alloc_pd(context);
	begin(IBV_MW_TYPE_2, RIGHTS | IBV_ACCESS_MW_BIND);
	mw = ibv_alloc_mw(other, IBV_MW_TYPE_2);
	CHECK(failed(bind_window(mw, LENGTH, WRITABLE), IBV_WC_MW_BIND_ERR) && ibv_dealloc_pd(other) == EBUSY);
	CHECK(ibv_dealloc_mw(mw) == 0 && ibv_dealloc_pd(other) == 0);
	CHECK(ibv_close_device(context) == 0); /* with windows still bound */
}

int main(int argc, char **argv)
{
	NAMED(common);
	NAMED(manual);
	return 2;
}
