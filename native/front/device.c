/* Devices, their ports and their asynchronous events. */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "front.h"
#include "loader.h"

#undef ibv_query_port

enum { DEFAULT_PKEY = 0xffff };

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	int count = 0;
	struct ibv_device **list = ENGINE_NEW(struct ibv_device *, verbenaListDevices, &count);

	if (num_devices)
		*num_devices = count;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	__be64 guid = 0;

	as_errno(ENGINE(verbenaDeviceGUID, device, &guid));
	return guid;
}

/* The index is the kernel's, and -1 says that it has none for this device. */
int ibv_get_device_index(struct ibv_device *device)
{
	(void)device;
	return -1;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	struct ibv_port_attr ours;
	int err = ENGINE(verbenaQueryPort, context, port, &ours);

	if (!err) {
		memset(attr, 0, size);
		memcpy(attr, &ours, size < sizeof(ours) ? size : sizeof(ours));
	}
	return as_errno(err);
}

/* The structure of programs that call this by name ends before port_cap_flags2. */
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, port, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return as_errno(ENGINE(verbenaQueryDevice, context, attr));
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	if ((input && input->comp_mask) || size < sizeof(attr->orig_attr))
		return as_errno(EINVAL);
	memset(attr, 0, size);
	int err = ibv_query_device(context, &attr->orig_attr);
	if (size >= offsetof(struct ibv_device_attr_ex, phys_port_cnt_ex) + sizeof(attr->phys_port_cnt_ex))
		attr->phys_port_cnt_ex = attr->orig_attr.phys_port_cnt;
	return err;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct verbs_context *extended = ENGINE_NEW(struct verbs_context, verbenaOpenDevice, device);

	if (!extended)
		return NULL;
	extended->sz = sizeof(*extended);
	extended->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	extended->query_port = query_port;
	extended->query_device_ex = query_device_ex;
	extended->create_qp_ex = create_qp_ex;
	add_data_path(extended);
	add_windows(extended);
	add_lacking(extended);
	return &extended->context;
}

int ibv_close_device(struct ibv_context *context)
{
	return as_minus_one(ENGINE(verbenaCloseDevice, context));
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t entry_size)
{
	if (flags || entry_size < sizeof(*entry))
		return as_errno(EINVAL);
	return as_errno(ENGINE(verbenaQueryGID, context, port, index, entry));
}

/* An empty slot reads as zeros. */
int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry = {};
	int err = ibv_query_gid_ex(context, port, index, &entry, 0);

	if (err && err != ENODATA)
		return -1;
	*gid = entry.gid;
	return 0;
}

/* Private to rdma-core, whose ibv_devinfo calls it. The types are those of sysfs. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned int index, int *type)
{
	enum { ROCE_V1, ROCE_V2 };
	struct ibv_gid_entry entry;
	int err = ibv_query_gid_ex(context, port, index, &entry, 0);

	if (err && err != ENODATA)
		return -1;
	*type = err ? ROCE_V1 : ROCE_V2;
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room,
			     uint32_t flags, size_t entry_size)
{
	struct ibv_port_attr port;
	size_t count = 0;
	int err = query_port(context, 1, &port, sizeof(port));

	for (int index = 0; !err && index < port.gid_tbl_len; index++) {
		struct ibv_gid_entry entry;

		err = _ibv_query_gid_ex(context, 1, index, &entry, flags, entry_size);
		if (err == ENODATA)
			err = 0;
		else if (!err && count == room)
			err = EINVAL;
		else if (!err)
			memcpy((char *)entries + entry_size * count++, &entry, sizeof(entry));
	}
	return as_errno(err) ? -err : (ssize_t)count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	(void)context;
	if (port != 1 || index != 0)
		return as_minus_one(EINVAL);
	*pkey = htobe16(DEFAULT_PKEY);
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	(void)context;
	return as_minus_one(port != 1 ? EINVAL : be16toh(pkey) != DEFAULT_PKEY ? ENOENT : 0);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	event->element.qp = NULL;
	return as_minus_one(ENGINE_WAIT(context->async_fd, verbenaTakeAsyncEvent, context, event));
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	(void)ENGINE(verbenaAckAsyncEvent, event);
}

const char *ibv_get_sysfs_path(void)
{
	return "/sys";
}

/* Returns the length of the file's one line, without its newline, or -1. */
int ibv_read_sysfs_file(const char *folder, const char *file, char *text, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, file);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	ssize_t length = read(fd, text, size);
	close(fd);
	if (length > 0 && text[length - 1] == '\n')
		length--;
	if (length < 0 || (size_t)length == size)
		return -1;
	text[length] = '\0';
	return length;
}
