package netdev

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// ChoiceVariable is the environment variable that takes a [Choice] to a program and its children.
	ChoiceVariable = "VERBENA_DEVICES"
	// Default stands, in a [Choice], for the devices that an empty one lists.
	Default = "*"
)

// A Choice names the interfaces or devices to list, in order.
//
// An empty one leaves out loopback if there is another device. UCX and NCCL spread
// their traffic over all that they find, and hang on one that the peer cannot reach.
type Choice []string

// ParseChoice is the reverse of [Choice.String].
func ParseChoice(text string) Choice {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

func (c Choice) String() string { return strings.Join(c, ",") }

// Among returns the chosen devices, each once. A name that matches none is passed over,
// as its interface may have gone down.
func (c Choice) Among(devices []*Device) (chosen []*Device) {
	if len(c) == 0 {
		c = Choice{Default}
	}
	onlyLoopback := !slices.ContainsFunc(devices, func(d *Device) bool { return !d.isLoopback })
	for _, name := range c {
		for _, d := range devices {
			matches := name == d.Interface || name == d.Name || name == Default && (!d.isLoopback || onlyLoopback)
			if matches && !slices.Contains(chosen, d) {
				chosen = append(chosen, d)
			}
		}
	}
	return chosen
}

// Check returns an error for the first name that gives no device.
func (c Choice) Check(interfaces []Interface) error {
	devices := new(Set).Update(interfaces)
	for _, name := range c {
		if len(Choice{name}.Among(devices)) > 0 {
			continue
		}
		var usable []string
		for _, d := range devices {
			usable = append(usable, d.Interface)
		}
		advice := "bring one up with 'ip link set IFACE up', and give it an address"
		if len(usable) > 0 {
			advice = "choose from " + strings.Join(slices.Compact(usable), ", ")
		}
		return fmt.Errorf("%s; %s", whyUnusable(name, interfaces), advice)
	}
	return nil
}

func whyUnusable(name string, interfaces []Interface) string {
	at := slices.IndexFunc(interfaces, func(i Interface) bool { return name == i.Name || name == NamePrefix+i.Name })
	if at < 0 {
		return fmt.Sprintf("there is no network interface %q", name)
	}
	i := interfaces[at]
	switch {
	case !i.isUp():
		return i.Name + " is down"
	case len(i.Addrs) == 0:
		return i.Name + " has no IP address"
	}
	return fmt.Sprintf("the MTU of %s, %d, is too small for RoCE", i.Name, i.MTU)
}
