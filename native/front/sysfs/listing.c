/* The C library's functions that list a folder. For one in the view, a DIR is a struct listing. */
#include <dirent.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "view.h"

/* An address in this array tells ours from the C library's, without a lock. */
static struct listing {
	bool taken;
	int fd;
	long count, next;
	struct dirent *entries;
} listings[256];

#define LISTINGS (sizeof(listings) / sizeof(*listings))

static struct listing *ours(DIR *dir)
{
	return (uintptr_t)dir - (uintptr_t)listings < sizeof(listings) ? (struct listing *)dir : NULL;
}

static bool add_entry(struct listing *l, const char *folder, const char *name, size_t length, enum kind kind)
{
	struct dirent *entries = realloc(l->entries, (l->count + 1) * sizeof(*entries));
	char path[PATH_MAX];

	if (!entries)
		return false;
	l->entries = entries;
	struct dirent *entry = &entries[l->count++];
	*entry = (struct dirent){ .d_off = l->count, .d_reclen = sizeof(*entry) };
	entry->d_type = kind == FOLDER ? DT_DIR : kind == LINK ? DT_LNK : DT_REG;
	snprintf(entry->d_name, sizeof(entry->d_name), "%.*s", (int)length, name);
	snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name);
	entry->d_ino = inode_of(path);
	return true;
}

static bool read_entries(struct listing *l, const char *folder)
{
	struct snapshot *snapshot = take_snapshot();
	size_t prefix = strlen(folder);
	bool ok = snapshot && add_entry(l, folder, ".", 1, FOLDER) && add_entry(l, folder, "..", 2, FOLDER);

	for (const char *line = ok ? snapshot->lines : "", *end; ok && (end = strchr(line, '\n')); line = end + 1) {
		if (strncmp(line, folder, prefix) != 0 || line[prefix] != '/')
			continue;
		const char *name = line + prefix + 1;
		size_t length = strcspn(name, "/\t");

		if (name[length] == '\t')
			ok = add_entry(l, folder, name, length, name[length + 1]);
	}
	release_snapshot(snapshot);
	return ok;
}

static void release(struct listing *l)
{
	free(l->entries);
	l->entries = NULL;
	l->count = l->next = 0;
	__atomic_store_n(&l->taken, false, __ATOMIC_RELEASE);
}

static DIR *list(int fd, const char *folder)
{
	for (struct listing *l = listings; l < listings + LISTINGS; l++) {
		if (__atomic_exchange_n(&l->taken, true, __ATOMIC_ACQUIRE))
			continue;
		int before = errno;

		l->fd = fd;
		bool ok = read_entries(l, folder);
		if (!ok)
			release(l);
		errno = ok ? before : ENOMEM;
		return ok ? (DIR *)l : NULL;
	}
	errno = EMFILE;
	return NULL;
}

HIDES(DIR *, fdopendir, int fd)
{
	if (fd == AT_FDCWD || !is_view_folder(fd, NULL))
		return LIBC(fdopendir)(fd);
	NODE node = look_up(fd, ".", true);
	return node ? list(fd, node->path) : NULL;
}

HIDES(DIR *, opendir, const char *path)
{
	if (!in_view(AT_FDCWD, path))
		return LIBC(opendir)(path);
	NODE node = look_up(AT_FDCWD, path, true);
	if (!node)
		return NULL;
	if (node->kind == REAL)
		return LIBC(opendir)(node->path);

	int fd = open_node(node, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : list(fd, node->path);
	if (fd >= 0 && !dir)
		close(fd);
	return dir;
}

HIDES(int, closedir, DIR *dir)
{
	struct listing *l = ours(dir);

	if (!l)
		return LIBC(closedir)(dir);
	int fd = l->fd;
	release(l);
	return close(fd);
}

HIDES(struct dirent *, readdir, DIR *dir)
{
	struct listing *l = ours(dir);

	if (!l)
		return LIBC(readdir)(dir);
	return l->next >= 0 && l->next < l->count ? &l->entries[l->next++] : NULL;
}
ALIAS(readdir64, readdir);

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* programs still call it */
HIDES(int, readdir_r, DIR *dir, struct dirent *entry, struct dirent **result)
{
	if (!ours(dir))
		return LIBC(readdir_r)(dir, entry, result);
	struct dirent *next = our_readdir(dir);
	*result = next ? memcpy(entry, next, offsetof(struct dirent, d_name) + strlen(next->d_name) + 1) : NULL;
	return 0;
}
ALIAS(readdir64_r, readdir_r);

HIDES(int, dirfd, DIR *dir)
{
	return ours(dir) ? ours(dir)->fd : LIBC(dirfd)(dir);
}

HIDES(long, telldir, DIR *dir)
{
	return ours(dir) ? ours(dir)->next : LIBC(telldir)(dir);
}

HIDES(void, seekdir, DIR *dir, long place)
{
	if (ours(dir))
		ours(dir)->next = place;
	else
		LIBC(seekdir)(dir, place);
}

HIDES(void, rewinddir, DIR *dir)
{
	if (ours(dir))
		ours(dir)->next = 0;
	else
		LIBC(rewinddir)(dir);
}

/* The C library's scandir and glob call its own opendir, not ours. */

HIDES(int, scandir, const char *path, struct dirent ***out, int (*wanted)(const struct dirent *),
      int (*compare)(const struct dirent **, const struct dirent **))
{
	if (!in_view(AT_FDCWD, path))
		return LIBC(scandir)(path, out, wanted, compare);
	NODE node = look_up(AT_FDCWD, path, true);
	if (!node)
		return -1;
	if (node->kind == REAL)
		return LIBC(scandir)(node->path, out, wanted, compare);
	if (node->kind != FOLDER)
		return as_minus_one(ENOTDIR);

	struct listing l = {};
	struct dirent **found = read_entries(&l, node->path) ? calloc(l.count, sizeof(*found)) : NULL;
	bool ok = found;
	int count = 0;

	for (long i = 0; ok && i < l.count; i++)
		if ((!wanted || wanted(&l.entries[i])) && (ok = (found[count] = malloc(sizeof(**found)))))
			*found[count++] = l.entries[i];
	free(l.entries);
	if (!ok) {
		while (count)
			free(found[--count]);
		free(found);
		return as_minus_one(ENOMEM);
	}
	if (compare)
		qsort(found, count, sizeof(*found), (__compar_fn_t)compare);
	*out = found;
	return count;
}
ALIAS(scandir64, scandir);

static int glob_flags(const char *pattern, int flags, glob_t *found)
{
	if ((flags & GLOB_ALTDIRFUNC) || !in_view(AT_FDCWD, pattern))
		return flags;
	found->gl_opendir = (void *)our_opendir;
	found->gl_readdir = (void *)our_readdir;
	found->gl_closedir = (void *)our_closedir;
	found->gl_stat = stat;
	found->gl_lstat = lstat;
	return flags | GLOB_ALTDIRFUNC;
}

/* A caller must get the version that it was built for: the newer calls gl_lstat, which the older's callers leave unset. */
#define GLOB(name, version)                                                                          \
	int name(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)  \
	{                                                                                            \
		return LIBC_AT(glob, version)(pattern, glob_flags(pattern, flags, found), on_error, found); \
	}                                                                                            \
	extern __typeof__(name) name##64 __attribute__((alias(#name)));                              \
	__asm__(".symver " #name ", glob@" version "\n.symver " #name "64, glob64@" version)

GLOB(newer_glob, "GLIBC_2.27");
#ifdef __x86_64__
GLOB(older_glob, "GLIBC_2.2.5");
#else
GLOB(older_glob, "GLIBC_2.17");
#endif
