/* CHECK ends the program unless its condition holds. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                             \
	do {                                                                                         \
		if (!(condition)) {                                                                  \
			fprintf(stderr, "%s:%d: not so: %s (errno %d)\n", __func__, __LINE__, #condition, errno); \
			exit(1);                                                                     \
		}                                                                                    \
	} while (0)
