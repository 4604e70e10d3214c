// Package ncclenv knows NCCL's variables: how it reads them, and which values
// harm a job, wherever they were set.
package ncclenv

import (
	_ "embed"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// The variables that decide whether and how RDMA is used.
const (
	Disable    = "NCCL_IB_DISABLE"
	HCA        = "NCCL_IB_HCA"
	GIDIndex   = "NCCL_IB_GID_INDEX"
	AddrFamily = "NCCL_IB_ADDR_FAMILY"
	PKey       = "NCCL_IB_PKEY"
	Class      = "NCCL_IB_TC"
	Net        = "NCCL_NET"
	GDRLevel   = "NCCL_NET_GDR_LEVEL"
	Ifname     = "NCCL_SOCKET_IFNAME"
	// Provider is libfabric's, which NCCL reaches through a plugin.
	Provider = "FI_PROVIDER"
)

var networkVariables = []string{Disable, HCA, GIDIndex, AddrFamily, PKey, Class, Net, GDRLevel, Ifname}

// ChoosesNetwork reports whether losing a variable changes how a job communicates.
func ChoosesNetwork(name string) bool { return slices.Contains(networkVariables, name) }

// Concerns reports whether [Check] has a use for a variable.
func Concerns(name string) bool { return ChoosesNetwork(name) || name == Provider || meant(name) != "" }

// A Setting is a variable's value, and where it was given.
type Setting struct {
	Value string `json:"value"`
	finding.Place
}

// Settings are by name. A variable whose value cannot be known is left out.
type Settings map[string]Setting

// Number reads the variable as NCCL does, with C's strtoll: "true" is 0.
func (s Setting) Number() int64 {
	n, _ := strconv.ParseInt(numberStart.FindString(strings.TrimSpace(s.Value)), 0, 64)
	return n
}

var (
	decimalStart = regexp.MustCompile(`^[-+]?\d+`)
	numberStart  = regexp.MustCompile(`^[-+]?(0[xX][[:xdigit:]]+|0[0-7]*|\d+)`)
)

// TurnsOffGDR reports whether a value of NCCL_NET_GDR_LEVEL allows no distance at all.
func TurnsOffGDR(level string) bool {
	return level == "LOC" || level != "" && isDigit(level[0]) && Setting{Value: level}.Number() == 0
}

// variableList has the names in the manual and the source of NCCL 2.30.7.
//
//go:embed variables.txt
var variableList string

var (
	variables  = strings.Fields(variableList)
	separators = strings.NewReplacer("_", "", "-", "")
	spellings  = strings.Fields(separators.Replace(variableList))
)

// meant returns the variable that a name misspells: by case, by its underscores, or by
// one letter. Another first letter is another library's, as in RCCL_ and HCCL_.
func meant(name string) string {
	if !strings.HasPrefix(name, "N") || slices.Contains(variables, name) {
		return ""
	}
	typed := separators.Replace(strings.ToUpper(name))
	if i := slices.IndexFunc(spellings, func(known string) bool { return oneSlipApart(typed, known) }); i >= 0 {
		return variables[i]
	}
	return ""
}

// oneSlipApart allows for a letter that is missing, added, wrong, or swapped with the next.
func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= 1
	}
	return a[1:] == b || a == b[1:] || a[1:] == b[1:] || len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
}

// ReadConf adds the lines of a file such as /etc/nccl.conf. As in NCCL, a variable
// that is already set stays, and nothing is trimmed or unquoted.
func (s Settings) ReadConf(file, text string) {
	for i, line := range strings.Split(text, "\n") {
		name, value, found := strings.Cut(line, "=")
		if _, set := s[name]; found && !set && Concerns(name) {
			s[name] = Setting{value, finding.Place{File: file, Line: i + 1}}
		}
	}
}
