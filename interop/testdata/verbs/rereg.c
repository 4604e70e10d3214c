/* The rules of ibv_rereg_mr. "common" holds on rxe too, and "manual" has what Linux 6.12's rxe lacks. */
#include "rig.h"

static enum ibv_wc_status write_to(struct ibv_mr *mr, void *addr, uint32_t key)
{
	struct end a, b;

	new_pair(&a, &b, IBV_QPT_RC, NULL);
	a.memory[0] = 42;
	post(&a, 1, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { (uintptr_t)addr, key } });
	CHECK(mr->rkey == key);
	return completion(&a).status;
}

static void common(void)
{
	open_device();
	char *memory = map(PROT_READ | PROT_WRITE);
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, SIZE, RIGHTS);

	CHECK(ibv_rereg_mr(mr, 1 << 20, NULL, NULL, 0, 0) == IBV_REREG_MR_ERR_INPUT && errno == EINVAL);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, 0, 0) == IBV_REREG_MR_ERR_INPUT);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, RIGHTS) == IBV_REREG_MR_ERR_INPUT);
	CHECK(write_to(mr, memory, mr->rkey) == IBV_WC_SUCCESS && memory[0] == 42);
}

static void manual(void)
{
	open_device();
	char *first = map(PROT_READ | PROT_WRITE), *second = map(PROT_READ | PROT_WRITE);
	struct ibv_mr *mr = ibv_reg_mr(pd, first, SIZE, RIGHTS);
	struct ibv_pd *other = ibv_alloc_pd(context);
	uint32_t key = mr->rkey;

	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_LOCAL_WRITE) == 0);
	CHECK(write_to(mr, first, key) == IBV_WC_REM_ACCESS_ERR && first[0] == 0);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, RIGHTS) == 0);

	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0) == 0 && mr->pd == other);
	CHECK(write_to(mr, first, key) == IBV_WC_REM_ACCESS_ERR && ibv_dealloc_pd(other) == EBUSY);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0) == 0 && ibv_dealloc_pd(other) == 0);

	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, second, 8, 0) == 0);
	CHECK(mr->addr == second && mr->length == 8);
	CHECK(write_to(mr, first, key) == IBV_WC_REM_ACCESS_ERR && first[0] == 0);

	/* A failure leaves the region as it was. */
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, map(PROT_READ), 8, 0) == IBV_REREG_MR_ERR_CMD && errno == EFAULT);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE) == IBV_REREG_MR_ERR_CMD);
	CHECK(write_to(mr, second, key) == IBV_WC_SUCCESS && second[0] == 42);
	CHECK(ibv_dereg_mr(mr) == 0);
}

int main(int argc, char **argv)
{
	NAMED(common);
	NAMED(manual);
	return 2;
}
