/* Which paths are in the view, and what they lead to. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "view.h"

/* Whatever the kernel has at or below these is hidden. */
static const char *const roots[] = {
	"/sys/class/infiniband",
	"/sys/class/infiniband_verbs",
	"/sys/devices/virtual/verbena",
	"/dev/infiniband",
	/* These stay empty. NCCL gives GPU addresses to every device if it finds a peermem module. */
	"/sys/module/nvidia_peermem",
	"/sys/module/nv_peer_mem",
	"/sys/kernel/mm/memory_peers",
};

#define ROOTS (sizeof(roots) / sizeof(*roots))

static bool is_within(const char *path, const char *folder)
{
	size_t length = strlen(folder);

	return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static bool below_a_root(const char *path)
{
	for (size_t i = 0; i < ROOTS; i++)
		if (is_within(path, roots[i]))
			return true;
	return false;
}

static bool above_a_root(const char *path)
{
	for (size_t i = 0; i < ROOTS; i++)
		if (is_within(roots[i], path))
			return true;
	return false;
}

bool in_view(int dir, const char *path)
{
	return path && *path && (*path == '/' ? below_a_root(path) : is_view_folder(dir, NULL));
}

ino_t inode_of(const char *path)
{
	uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */

	for (; *path; path++)
		hash = (hash ^ (unsigned char)*path) * 0x100000001b3;
	return hash >> 2 | 1; /* not 0, and fit for a time_t: see attribute_inode */
}

/* Fills in the kind and the text for node's path. */
static bool find_line(const struct snapshot *snapshot, struct node *node)
{
	size_t length = strlen(node->path);

	for (const char *line = snapshot ? snapshot->lines : "", *end; (end = strchr(line, '\n')); line = end + 1) {
		if (strncmp(line, node->path, length) == 0 && line[length] == '\t') {
			const char *text = line + length + 2;

			node->kind = text[-1];
			snprintf(node->text, sizeof(node->text), "%.*s", (int)(end - text), text);
			return true;
		}
	}
	return false;
}

static void drop_last_name(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
}

static bool append(char path[PATH_MAX], const char *separator, const char *text, size_t length)
{
	size_t used = strlen(path), room = PATH_MAX - used;

	return (size_t)snprintf(path + used, room, "%s%.*s", separator, (int)length, text) < room;
}

/*
 * Extends node's path, in which the top folder is "", by rest. It goes name by name as
 * the kernel does, since ".." after a link leads to the parent of its target. Returns an errno.
 */
static int walk(const struct snapshot *snapshot, struct node *node, const char *rest, bool follow)
{
	for (;;) {
		if (*rest && node->kind == ATTRIBUTE)
			return ENOTDIR;
		if (node->kind == REAL && !above_a_root(node->path))
			return append(node->path, "", rest, strlen(rest)) ? 0 : ENAMETOOLONG;
		const char *name = rest + strspn(rest, "/");
		size_t length = strcspn(name, "/");

		if (!length)
			return 0;
		rest = name + length;
		if (length == 2 && name[0] == '.' && name[1] == '.')
			drop_last_name(node->path);
		else if ((length != 1 || name[0] != '.') && !append(node->path, "/", name, length))
			return ENAMETOOLONG;

		if (!below_a_root(node->path))
			node->kind = REAL;
		else if (!find_line(snapshot, node))
			return ENOENT;
		if (node->kind == LINK && (follow || *rest)) { /* no link of ours leads to another */
			char target[sizeof(node->text)];

			strcpy(target, node->text);
			drop_last_name(node->path);
			if (*target == '/')
				*node->path = '\0';
			node->kind = FOLDER;
			int err = walk(snapshot, node, target, true);
			if (err)
				return err;
		}
	}
}

struct node *look_up(int dir, const char *path, bool follow)
{
	struct node *node = calloc(1, sizeof(*node));
	int before = errno, err = ENOENT;

	if (!node)
		return NULL;
	node->kind = FOLDER;
	if (*path == '/' || is_view_folder(dir, node->path)) {
		struct snapshot *snapshot = take_snapshot();

		err = walk(snapshot, node, path, follow);
		release_snapshot(snapshot);
	}
	if (err) {
		free(node);
		node = NULL;
	} else if (!*node->path) {
		strcpy(node->path, "/");
	}
	errno = err ? err : before;
	return node;
}
