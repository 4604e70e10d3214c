/* Prints the devices' files for a process that must not load the engine. See ../snapshot.c. */
#include <stdio.h>

#include "../../front.h"

int main(void)
{
	char *lines = ENGINE_NEW(char, verbenaDescribeSysfs);

	return !lines || fputs(lines, stdout) == EOF || fflush(stdout) == EOF;
}
