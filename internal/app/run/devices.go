package run

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/verbena-rdma/verbena/native/netdev"
)

const loopbackDevice = netdev.NamePrefix + "lo"

var namesLoopback = regexp.MustCompile(loopbackDevice + `\b`).MatchString

// ChooseDevices returns env with the choice of devices for a command. Without interfaces, an
// outer run's choice stays. If there is none, naming verbena_lo in an argument or a variable
// adds it to the default ones, so that "ib_write_bw -d verbena_lo" finds it.
func ChooseDevices(env, interfaces, command []string) ([]string, error) {
	rest, outer := cut(env, netdev.ChoiceVariable)
	choice := netdev.Choice(interfaces)
	switch {
	case len(choice) > 0:
		system, err := netdev.Interfaces()
		if err == nil {
			err = choice.Check(system)
		}
		if err != nil {
			return nil, fmt.Errorf("--device: %w", err)
		}
	case outer == "" && slices.ContainsFunc(slices.Concat(command, rest), namesLoopback):
		choice = netdev.Choice{netdev.Default, loopbackDevice}
	default:
		return env, nil
	}
	return append(rest, netdev.ChoiceVariable+"="+choice.String()), nil
}
