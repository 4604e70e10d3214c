/* What the files of libibverbs share with each other. */
#ifndef VERBENA_LOADER_H
#define VERBENA_LOADER_H

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Reports whether the engine has been loaded, or is being. */
bool engine_started(void);

/* Holds this thread's signals until verbena_leave_engine. Reports false if it is inside a verb already. */
bool begin_verb(void);

/* Treats the handlers that the program has so far like those that it installs from now on. */
void adopt_handlers(void);

/* Keeps the faults in the engine's code for Go, whatever handlers the program installs from now on. */
void keep_go_faults(void *engine);

/* Has engine_exit called when the process ends. */
void prepare_exit(void *engine_exit);

/* Keeps a line about a call that failed for want of a feature, for report_lacking. */
void note_lacking(const char *line);

/* Prints those lines, once. The process is ending in failure, perhaps in a signal handler. */
void report_lacking(void);

/* Prints under VERBENA_DEBUG why a verb fails. Sets errno to err and returns it. */
int refuse(const char *verb, const char *reason, int err);

/* Fill in the calls that verbs.h makes through a context, not through a symbol. */
void add_data_path(struct verbs_context *context);
void add_windows(struct verbs_context *context);
void add_lacking(struct verbs_context *context);
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init);

/* Creates a queue pair that has ibv_wr_*. Its batch is one allocation, to be freed with it. */
struct ibv_qp *create_qp_with_builders(struct ibv_qp_init_attr_ex *init);

#pragma GCC visibility pop

/* The C library's function called name, which one of ours hides. */
#define NEXT(name)                                                        \
	({                                                                \
		static __typeof__(name) *cache_;                          \
		__typeof__(name) *next_ = __atomic_load_n(&cache_, __ATOMIC_RELAXED); \
		if (!next_) {                                             \
			next_ = dlsym(RTLD_NEXT, #name);                  \
			__atomic_store_n(&cache_, next_, __ATOMIC_RELAXED); \
		}                                                         \
		next_;                                                    \
	})

#endif
