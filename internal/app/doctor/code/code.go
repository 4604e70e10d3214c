// Package code names every cause that the doctor can find. A cause has one code,
// whether it shows in a job, on a machine or between two, and stands in the file
// of the first of those that can find it.
package code

import "github.com/verbena-rdma/verbena/internal/app/doctor/finding"

var defined = make(map[string]bool)

func define(name string) finding.Code {
	defined[name] = true
	return finding.Code(name)
}

// Exists reports whether the doctor has a code of that name.
func Exists(name string) bool { return defined[name] }
