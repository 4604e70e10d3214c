package ncclenv

import (
	"slices"
	"strconv"
	"strings"
)

// AnyPort is the port of an entry that names none, and of a network interface.
const AnyPort = -1

// The most entries that NCCL reads of NCCL_IB_HCA and of NCCL_SOCKET_IFNAME.
const (
	maxDevices    = 32
	maxInterfaces = 16
)

// A Filter is a list of devices or interfaces, as NCCL reads it (parseStringList and
// matchIfList in its src/misc/utils.cc).
type Filter struct {
	Exclude bool // it began with ^
	Exact   bool // then came =; without that, names are prefixes
	Entries []Entry
	exactly string // the value that takes the entries as whole names
}

// An Entry is NAME or NAME:PORT.
type Entry struct {
	Text, Name string
	Port       int
}

// DeviceFilter reads a value of NCCL_IB_HCA.
func DeviceFilter(value string) Filter { return parseFilter(value, maxDevices) }

// InterfaceFilter reads a value of NCCL_SOCKET_IFNAME.
func InterfaceFilter(value string) Filter { return parseFilter(value, maxInterfaces) }

func parseFilter(value string, most int) (f Filter) {
	value, f.Exclude = strings.CutPrefix(value, "^")
	value, f.Exact = strings.CutPrefix(value, "=")
	if f.exactly = "=" + value; f.Exclude {
		f.exactly = "^=" + value
	}
	for text := range strings.SplitSeq(value, ",") {
		name, rest, _ := strings.Cut(text, ":")
		if name == "" || len(f.Entries) == most {
			continue
		}
		entry := Entry{text, name, AnyPort}
		if port, _, _ := strings.Cut(rest, ":"); port != "" { // a rail and a plane may follow
			entry.Port, _ = strconv.Atoi(decimalStart.FindString(strings.TrimSpace(port)))
		}
		f.Entries = append(f.Entries, entry)
	}
	return f
}

// Takes reports whether NCCL would use a port.
func (f Filter) Takes(name string, port int) bool {
	listed := len(f.Entries) == 0 || slices.ContainsFunc(f.Entries, func(e Entry) bool { return f.Matches(e, name, port) })
	return listed != f.Exclude
}

// Matches reports whether one entry covers a port.
func (f Filter) Matches(e Entry, name string, port int) bool {
	return (name == e.Name || !f.Exact && strings.HasPrefix(name, e.Name)) &&
		(e.Port == AnyPort || port == AnyPort || e.Port == port)
}

// ByAccident reports whether a port is listed only because its number begins with
// another's, as mlx5_10 is by mlx5_1. A prefix such as mlx5 is taken to be meant.
func (f Filter) ByAccident(name string, port int) (accident bool) {
	for _, e := range f.Entries {
		if !f.Matches(e, name, port) {
			continue
		}
		if name == e.Name || !isDigit(e.Name[len(e.Name)-1]) || !isDigit(name[len(e.Name)]) {
			return false
		}
		accident = true
	}
	return accident
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
