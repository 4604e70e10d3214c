/* A port's speed as one number, which follows from its attributes. */
#include "front.h"

/* Older headers lack it. */
int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed) __asm__("ibv_query_port_speed");

/* An active_width or an active_speed is one bit, whose place is an index in these. */
static const unsigned int lanes[] = { 1, 4, 8, 12, 2, 0, 0, 0 };
static const unsigned int lane_speeds[] = { 25, 50, 100, 100, 140, 250, 500, 1000 }; /* SDR to NDR */

/* The unit is 100 Mb/s. */
int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed)
{
	struct ibv_port_attr attr;
	int err = port > UINT8_MAX ? EINVAL : ibv_query_port(context, port, &attr);

	if (err)
		return as_errno(err);
	*speed = 0;
	if (attr.active_width && attr.active_speed)
		*speed = lanes[__builtin_ctz(attr.active_width)] * lane_speeds[__builtin_ctz(attr.active_speed)];
	return 0;
}
