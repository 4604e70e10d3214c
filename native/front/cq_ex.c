/*
 * Extended completion queues, ibv_create_cq_ex(3). Each step takes one completion from
 * the engine, so that none waits here, where ibv_poll_cq would miss it.
 */
#include <pthread.h>

#include "front.h"
#include "loader.h"

static struct verbena_cq *whole(struct ibv_cq_ex *cq)
{
	return (struct verbena_cq *)cq;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct ibv_wc *wc = &whole(cq)->current;
	int count = ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1, wc);

	if (count <= 0)
		return as_errno(count ? errno : ENOENT);
	cq->status = wc->status;
	cq->wr_id = wc->wr_id;
	return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_mutex_unlock(&whole(cq)->polling);
}

/* If this fails the program does not call ibv_end_poll. If ibv_next_poll fails, it does. */
static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return refuse("ibv_start_poll", "unknown attributes in comp_mask", EINVAL);
	pthread_mutex_lock(&whole(cq)->polling);
	int err = next_poll(cq);
	if (err)
		end_poll(cq);
	return err;
}

#define FIELDS(X)                                                                                             \
	X(enum ibv_wc_opcode, opcode) X(uint32_t, vendor_err) X(uint32_t, byte_len) X(__be32, imm_data)       \
	X(uint32_t, qp_num) X(uint32_t, src_qp) X(unsigned int, wc_flags) X(uint32_t, slid) X(uint8_t, sl) \
	X(uint8_t, dlid_path_bits)

#define READER(type, field)                            \
	static type read_##field(struct ibv_cq_ex *cq) \
	{                                              \
		return whole(cq)->current.field;       \
	}
FIELDS(READER)

static int check_attributes(const struct ibv_cq_init_attr_ex *init)
{
	/* These only permit something: the queue never overruns, and its lock is cheap. */
	const uint32_t permissions = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;

	if (init->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS)
		return verbena_lacks("ibv_create_cq_ex with timestamps, VLANs, flow tags or tag matching");
	if (init->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		return verbena_lacks("ibv_create_cq_ex with a parent domain");
	if (init->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS)
		return refuse("ibv_create_cq_ex", "unknown attributes in comp_mask", EINVAL);
	if (init->comp_mask && init->flags & ~permissions)
		return verbena_lacks("ibv_create_cq_ex with unknown flags");
	return 0;
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	if (check_attributes(init))
		return NULL;
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)ibv_create_cq(context, init->cqe, init->cq_context, init->channel,
								 init->comp_vector);
	if (!cq)
		return NULL;
	pthread_mutex_init(&whole(cq)->polling, NULL);
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
#define FILL(type, field) cq->read_##field = read_##field;
	FIELDS(FILL)
	return cq;
}
