/* The rules of UC queue pairs. "common" holds on rxe too, and "manual" has those that rxe does not keep. */
#include "rig.h"

static void common(void)
{
	struct end a, b;

	open_device();
	new_pair(&a, &b, IBV_QPT_UC, NULL);
	memset(a.memory, 42, SIZE);

	post_receive(&b);
	post(&a, 3000, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = 7 });
	success(&a, IBV_WC_SEND);
	struct ibv_wc wc = success(&b, IBV_WC_RECV);
	CHECK(wc.byte_len == 3000 && wc.wc_flags & IBV_WC_WITH_IMM && wc.imm_data == 7 && b.memory[2999] == 42);

	struct ibv_send_wr write = one_sided(IBV_WR_RDMA_WRITE_WITH_IMM, &b);
	write.imm_data = 8;
	post_receive(&b);
	post(&a, 5000, write);
	success(&a, IBV_WC_RDMA_WRITE);
	wc = success(&b, IBV_WC_RECV_RDMA_WITH_IMM);
	CHECK(wc.byte_len == 5000 && wc.imm_data == 8 && b.memory[4999] == 42);

	/* A write with a wrong key is dropped, and neither end learns of it. */
	write = one_sided(IBV_WR_RDMA_WRITE, &b);
	write.wr.rdma.rkey ^= 1;
	post(&a, 6000, write);
	success(&a, IBV_WC_RDMA_WRITE);
	exchange(&a, &b);
	CHECK(b.memory[5999] == 0);
}

static void manual(void)
{
	struct end a, b;

	open_device();
	new_pair(&a, &b, IBV_QPT_UC, ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1 } }));
	struct ibv_send_wr *bad, read = one_sided(IBV_WR_RDMA_READ, &b);
	CHECK(ibv_post_send(a.qp, &read, &bad) == EINVAL && bad == &read);
	exchange(&a, &b);

	/* A receive with a wrong key is the receiver's own fault. */
	b.mr = &(struct ibv_mr){ .lkey = b.mr->lkey ^ 1 };
	post_receive(&b);
	post(&a, 8, plain_send);
	success(&a, IBV_WC_SEND);
	CHECK(completion(&b).status == IBV_WC_LOC_PROT_ERR);
}

int main(int argc, char **argv)
{
	NAMED(common);
	NAMED(manual);
	return 2;
}
