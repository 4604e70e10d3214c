// Package code names every cause that the doctor can find. A cause has one code,
// whether it shows in a job, on a machine or between two, and stands in the file
// of the first of those that can find it.
package code

import (
	_ "embed"
	"strconv"
	"strings"
)

// Go cannot list a package's constants, and a second list would fall behind.
var (
	//go:embed job.go
	jobCodes string
	//go:embed machine.go
	machineCodes string
)

// Exists reports whether the examination of a job or of a machine has a code.
func Exists(name string) bool {
	return strings.Contains(jobCodes+machineCodes, "Code = "+strconv.Quote(name))
}
