/* What the files of librdmacm share with each other. */
#ifndef VERBENA_RDMACM_H
#define VERBENA_RDMACM_H

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include "front.h"

/* Those of these that return an int give 0 or an errno. */

static inline struct verbena_cm_id *whole(struct rdma_cm_id *id)
{
	return (struct verbena_cm_id *)id;
}

/* Fills in id->verbs and id->pd, once the engine has chosen the id's device. */
int open_device_of(struct rdma_cm_id *id);

/* Acknowledges the event that a synchronous id holds, if any. */
void drop_event(struct rdma_cm_id *id);

/* Ends a call that an event answers, and that has so far given err. A synchronous id waits for the event. */
int finish(struct rdma_cm_id *id, int err);

/* These move the id's own queue pair, if it has one, to RTS and to the error state. A UD one starts in RTS. */
int start_qp(struct rdma_cm_id *id);
int stop_qp(struct rdma_cm_id *id);

/* Sees each rdma_create_id first. Reports true, with errno set, if it is only the system's librdmacm asking as it starts. */
bool refuse_rsockets_probe(enum rdma_port_space ps);

#endif
