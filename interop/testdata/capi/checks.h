/* Checks of the C API, on loopback. Each argument names one; capi_test.go runs them. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <verbena.h>

#define LOOPBACK "127.0.0.1:0"
enum { FRAME_SIZE = 4096, PATIENCE = 30 * 1000 * 1000, MOMENT = 20 * 1000 };

#define WANT(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition, 0))
#define OK(call) want_code(__FILE__, __LINE__, #call, call, VERBENA_OK, "")
#define FAILS(code, words, call) want_code(__FILE__, __LINE__, #call, call, VERBENA_ERR_##code, words)

void give_up(const char *file, int line, const char *what, int code);
void want_code(const char *file, int line, const char *call, int got, int want, const char *words);

struct pair {
	verbena_handle dialer, acceptor;
};

verbena_ring_options plain_options(void);
verbena_info info_of(verbena_handle handle);
struct pair ring_pair(verbena_ring_options dialing, verbena_ring_options listening);
struct pair plain_pair(void);
struct pair conn_pair(void);
void send_frame(verbena_ring ring, int fill);
void expect_frame(verbena_ring ring, int fill, verbena_cancel cancel);
int is_filled(const void *data, size_t size, int fill);
pthread_t start(void *(*run)(void *), void *argument);

void check_handles(void), check_pointers(void), check_frames(void), check_options(void), check_regions(void);
void check_waits(void), check_races(void), check_memory(void), check_allocations(void);
void check_faults(void), check_faults_with_handlers(void);
void check_signals(void), check_fork(void), check_no_gpu(void), check_gpu(void);
void check_bulk(void), check_bulk_misuse(void), check_bulk_waits(void), check_bulk_gpu(void);
