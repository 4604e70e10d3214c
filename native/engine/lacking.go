//go:build native

package main

/*
#include <stdlib.h>

typedef void (*verbena_note)(const char *line);

static inline void call_note(verbena_note note, const char *line) { note(line); }
*/
import "C"

import "unsafe"

// frontNote is the front's note_lacking. It is set before the first verb.
var frontNote C.verbena_note

//export verbenaOnLacking
func verbenaOnLacking(note C.verbena_note) C.int {
	frontNote = note
	return 0
}

// noteLacking leaves a line for the front to print if the program ends in failure.
func noteLacking(verb string, err error) {
	line := C.CString(verb + ": " + err.Error())
	defer C.free(unsafe.Pointer(line))
	C.call_note(frontNote, line)
}
