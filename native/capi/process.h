/* What the library's two halves, in C and in Go, need of each other. */
#ifndef PROCESS_H
#define PROCESS_H

#include "verbena.h"

struct sigaction;

/* Makes this thread fit to call Go, or returns why it cannot be. */
int capi_enter(void);
/* Sets this thread's message, and returns code. */
int capi_fail(int code, const char *message, size_t length);

/* Takes the handler that Go asks for as it loads. */
void capi_note_go_handler(int number, const struct sigaction *action);
/* Comes before the program's own memory is registered, as that may vanish. */
void capi_share_faults(void);

#define FAIL(code, literal) capi_fail(code, literal, sizeof(literal) - 1)

#endif
