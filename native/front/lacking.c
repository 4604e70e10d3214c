/* The verbs of libibverbs that the soft device lacks. */
#include "lacking.h"
#include "loader.h"

GIVES_ERRNO(ibv_attach_mcast)
GIVES_ERRNO(ibv_detach_mcast)
GIVES_ERRNO(ibv_query_ece)
GIVES_ERRNO(ibv_set_ece)
GIVES_ERRNO(ibv_resolve_eth_l2_from_gid)
GIVES_ZERO(ibv_query_qp_data_in_order) /* no promise */

/* Memory that is not the process's own. */
GIVES_NULL(ibv_reg_dmabuf_mr)
GIVES_NULL(ibv_alloc_dmah)
GIVES_ERRNO(ibv_dealloc_dmah)
GIVES_MINUS_ONE(ibv_dm_export_dmabuf_fd)
GIVES_MINUS_ONE(ibv_export_buf_dmabuf_fd)

/* Objects shared between processes. */
GIVES_NULL(ibv_import_device)
GIVES_NULL(ibv_import_pd)
GIVES_NULL(ibv_import_mr)
GIVES_NULL(ibv_import_dm)
GIVES_NOTHING(ibv_unimport_pd)
GIVES_NOTHING(ibv_unimport_mr)
GIVES_NOTHING(ibv_unimport_dm)

/* For answers from the kernel, which never come. The system's librdmacm, loaded for rsockets, links these. */
GIVES_NOTHING(ibv_copy_ah_attr_from_kern)
GIVES_NOTHING(ibv_copy_path_rec_from_kern)
GIVES_NOTHING(ibv_copy_qp_attr_from_kern)

/* Completion counters. */
GIVES_NULL(ibv_create_comp_cntr)
GIVES_ERRNO(_ibv_query_comp_cntr_caps)
GIVES_ERRNO(ibv_destroy_comp_cntr)
GIVES_ERRNO(ibv_qp_attach_comp_cntr)
GIVES_ERRNO(ibv_read_comp_cntr)
GIVES_ERRNO(ibv_set_comp_cntr)
GIVES_ERRNO(ibv_inc_comp_cntr)
GIVES_ERRNO(ibv_read_err_comp_cntr)
GIVES_ERRNO(ibv_set_err_comp_cntr)
GIVES_ERRNO(ibv_inc_err_comp_cntr)

/*
 * The verbs that verbs.h reaches through a context. It would refuse an empty
 * slot by itself, but silently. Those that need an object which cannot be made
 * stay empty.
 */
#define NULL_SLOTS(X)                                                                                \
	X(alloc_dm) X(alloc_null_mr) X(alloc_parent_domain) X(alloc_td) X(create_counters)           \
	X(create_flow_action_esp) X(create_rwq_ind_table) X(create_srq_ex) X(create_wq) \
	X(open_qp) X(open_xrcd)
#define ERRNO_SLOTS(X) X(advise_mr) X(get_srq_num) X(modify_cq) X(modify_qp_rate_limit) X(post_srq_ops) X(query_rt_values)

#define SLOT_GIVES_NULL(name)                   \
	static void *slot_##name(void)          \
	{                                       \
		verbena_lacks("ibv_" #name);    \
		return NULL;                    \
	}
#define SLOT_GIVES_ERRNO(name)                  \
	static int slot_##name(void)            \
	{                                       \
		return verbena_lacks("ibv_" #name); \
	}

NULL_SLOTS(SLOT_GIVES_NULL)
ERRNO_SLOTS(SLOT_GIVES_ERRNO)
SLOT_GIVES_NULL(create_flow)

void add_lacking(struct verbs_context *extended)
{
#define FILL(name) extended->name = (void *)slot_##name;
	NULL_SLOTS(FILL)
	ERRNO_SLOTS(FILL)
	extended->ibv_create_flow = (void *)slot_create_flow;
	/* No kernel takes commands, but a program must be able to dup this before ibv_import_device can refuse it. */
	extended->context.cmd_fd = extended->context.async_fd;
}
