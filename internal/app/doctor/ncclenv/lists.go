package ncclenv

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

var (
	// udev calls both an InfiniBand device and its interface ibp12s0, so that is neither.
	interfaceName = regexp.MustCompile(`^((eth|ib|bond|net|eno)\d+|en[psx]\d\w*)(\.\d+)?$`)
	deviceName    = regexp.MustCompile(`^(mlx[45]|bnxt_re|irdma|roce[ps]\d|rxe\d)`)
	oddCharacter  = regexp.MustCompile(`[^\w.@-]`)
)

// flaw says why no device or interface can have a name.
func flaw(e Entry) string {
	switch odd := oddCharacter.FindString(e.Name); odd {
	case "":
		return ""
	case "^", "=":
		return "^ and = count only at the very start, and in that order"
	case "*", "?", "[", "{":
		return "there are no wildcards, and a name is already a prefix"
	case ";":
		return "only commas separate entries"
	default:
		return fmt.Sprintf("NCCL takes the %q as part of the name", odd)
	}
}

func deviceFlaw(e Entry) string {
	switch why := flaw(e); {
	case why != "":
		return why
	case interfaceName.MatchString(e.Name):
		return "that is a network interface, and NCCL wants an RDMA device such as mlx5_0"
	case strings.HasPrefix(e.Name, "MLX"):
		return "case matters"
	case e.Port == 0:
		return "ports count from 1"
	}
	return ""
}

func interfaceFlaw(e Entry) string {
	if deviceName.MatchString(e.Name) {
		return "that is an RDMA device, and this variable names the IP interface on which ranks meet"
	}
	return flaw(e)
}

// flaws describes the first entry that can match nothing, and says whether NCCL is left with none.
func (f Filter) flaws(of func(Entry) string) (first string, nothingLeft bool) {
	nothingLeft = !f.Exclude
	for _, e := range f.Entries {
		if why := of(e); why == "" {
			nothingLeft = false
		} else if first == "" {
			first = fmt.Sprintf("The entry %q matches nothing: %s.", e.Text, why)
		}
	}
	if len(f.Entries) == 0 && f.Exclude {
		return "With no names after the ^, it excludes everything.", true
	}
	return first, nothingLeft && first != ""
}

const askNode = "On a node, this prints the right value:\n$ verbena doctor env"

func (c *check) devices() {
	f := DeviceFilter(c.Settings[HCA].Value)
	switch first, nothingLeft := f.flaws(deviceFlaw); {
	case nothingLeft:
		c.report(c.Span.Severity(), code.HCANoMatch, HCA, first+" With no device left, NCCL falls back to TCP without an error."+c.Span.caveat(), askNode)
	case first != "":
		c.report(c.Span.Lesser(), code.HCANoMatch, HCA, first+c.Span.caveat(), askNode)
	}
	if strays := f.impliedStrays(); len(strays) > 0 {
		c.report(c.Span.Lesser(), code.HCAPrefix, HCA, PrefixEvidence(f, strays)+" The list's own numbers go that high."+c.Span.caveat(), PrefixFix(f))
	}
}

// PrefixEvidence tells of devices that a filter covers by accident.
func PrefixEvidence(f Filter, strays []string) string {
	verb := "takes"
	if f.Exclude {
		verb = "excludes"
	}
	return fmt.Sprintf("Without an = each name is a prefix, so the list also %s %s.", verb, finding.Names(strays))
}

// PrefixFix is the step that ends such accidents.
func PrefixFix(f Filter) string {
	return fmt.Sprintf("Give it the value %q.", f.exactly)
}

// impliedStrays are devices covered by accident that must exist, as a higher number is listed.
func (f Filter) impliedStrays() (strays []string) {
	const highestNumber = 255
	tried := make(map[string]int) // the numbers below this, for each stem
	for _, e := range f.Entries {
		stem := strings.TrimRight(e.Name, "0123456789")
		highest, _ := strconv.Atoi(e.Name[len(stem):])
		for n := tried[stem]; n < min(highest, highestNumber); n++ {
			if name := stem + strconv.Itoa(n); f.ByAccident(name, AnyPort) {
				strays = append(strays, name)
			}
		}
		tried[stem] = max(tried[stem], highest)
	}
	return strays
}

// InterfaceFilter returns the value of NCCL_SOCKET_IFNAME, if NCCL would heed it.
func (s Settings) InterfaceFilter() (f Filter, heeded bool) {
	return InterfaceFilter(s[Ifname].Value), len(s[Ifname].Value) > 1
}

func (c *check) interfaces() {
	f, heeded := c.Settings.InterfaceFilter()
	if !heeded {
		return
	}
	const fix = "Name an interface on which the nodes reach each other, such as eth0. It carries no RDMA traffic."
	isLocal := func(e Entry) bool {
		return e.Name == "lo" || strings.HasPrefix(e.Name, "docker") || strings.HasPrefix(e.Name, "virbr")
	}
	switch first, nothingLeft := f.flaws(interfaceFlaw); {
	case nothingLeft:
		c.report(finding.Fail, code.SocketIfname, Ifname, first+" With no interface left, NCCL will not start.", fix)
	case f.Exclude && f.Takes("lo", AnyPort):
		c.report(c.Span.Severity(), code.SocketIfname, Ifname,
			"A list of exclusions replaces NCCL's own, so this lets in lo, which comes first. Other nodes cannot reach it."+c.Span.caveat(), "Add lo to the list.")
	case len(f.Entries) > 0 && !f.Exclude && (f.Takes("lo", AnyPort) || !slices.ContainsFunc(f.Entries, func(e Entry) bool { return !isLocal(e) })):
		c.report(c.Span.Severity(), code.SocketIfname, Ifname, "Ranks would meet at an address that other nodes cannot reach."+c.Span.caveat(), fix)
	case first != "":
		c.report(finding.Warn, code.SocketIfname, Ifname, first, fix)
	}
}
