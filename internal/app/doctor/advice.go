package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
	"github.com/verbena-rdma/verbena/internal/app/doctor/probe"
	"github.com/verbena-rdma/verbena/internal/host"
)

// An Advice is what one variable should be. Its Value needs no quoting but for a
// leading =, whatever machine it came from.
type Advice struct {
	Name string
	// Value is empty for one that should be unset.
	Value string
	// Optional means that it is right only in the case that Why gives.
	Optional bool
	Why      string
}

// Advise returns the NCCL and UCX settings that suit the machine.
func (d *Diagnosis) Advise() ([]Advice, error) {
	e := d.exam
	if e.anyPort(port.isEFA) {
		plugin := Advice{Name: ncclenv.Provider, Value: "efa", Why: "NCCL reaches EFA through the aws-ofi-nccl plugin."}
		return e.unsetHarmful(append(e.adviseInterface(), plugin)), nil
	}
	ports, why := e.fabricPorts()
	if len(ports) == 0 {
		return nil, errors.New("this machine has no RDMA port that NCCL could use; 'verbena doctor' says why")
	}
	list := strings.Join(portList(ports), ",")
	return e.unsetHarmful(slices.Concat(
		[]Advice{{Name: ncclenv.HCA, Value: "=" + list, Why: why}},
		e.adviseInterface(), adviseGID(ports), advisePKey(ports), e.adviseClass(ports),
		[]Advice{{Name: ucxDevices, Value: list, Why: "The same ports, for UCX and so for MPI."}},
	)), nil
}

// unsetHarmful adds the variables that are at fault, and that advice does not replace.
func (e *exam) unsetHarmful(advice []Advice) []Advice {
	for _, name := range slices.Sorted(maps.Keys(e.environment)) {
		given := slices.ContainsFunc(advice, func(a Advice) bool { return a.Name == name && !a.Optional })
		if file := e.environment[name].File; !given && e.faulted(name) && word(name, "") == name {
			why := "Its present value does harm, as 'verbena doctor' explains."
			if file != "" {
				why += " Remove it from " + file + " too."
			}
			advice = append(advice, Advice{Name: name, Why: why})
		}
	}
	return advice
}

// fabricPorts guesses the network for jobs: the like ports that together are fastest.
// The others are most often for storage or management.
func (e *exam) fabricPorts() (fabric []port, why string) {
	usable := e.portsWhere(func(p port) bool {
		_, addressed := p.bestGID()
		withheld := e.Verbs.Nodes[p.adapter.Name].File == host.Absent
		return p.forNCCL() && p.Protocol != host.ProtocolIWARP && (addressed || !p.isRoCE() || !p.GIDsRead) && !withheld && word(p.adapter.Name, "") != ""
	})
	speed := func(ports []port) float64 { return float64(len(ports)) * (ports[0].usualGbps + 1) }
	for _, p := range usable {
		like := slices.DeleteFunc(slices.Clone(usable), func(other port) bool {
			return other.LinkLayer != p.LinkLayer || other.usualGbps != p.usualGbps || other.onCard() != p.onCard()
		})
		switch {
		case fabric == nil, p.onCard() && !fabric[0].onCard():
			fabric = like
		case p.onCard() != fabric[0].onCard():
		case speed(like) > speed(fabric), speed(like) == speed(fabric) && p.LinkLayer == host.LinkInfiniBand:
			fabric = like
		}
	}
	if fabric == nil {
		return nil, ""
	}
	why = "The active ports: " + describePort(slices.MaxFunc(fabric, func(a, b port) int { return cmp.Compare(a.Gbps, b.Gbps) })) + " The = makes the names exact."
	if slow := slices.DeleteFunc(slices.Clone(fabric), func(p port) bool { return p.Gbps == p.usualGbps }); len(slow) > 0 {
		why += " Slower than the others, but kept so that all nodes have the same rails: " + portNames(slow) + ". See 'verbena doctor'."
	}
	if others := e.portsWhere(func(p port) bool { return p.active() && !slices.Contains(portList(fabric), p.String()) }); len(others) > 0 {
		why += " Left out, as slower, of another kind or unusable: " + portNames(others) + "."
	}
	return fabric, why
}

func (e *exam) adviseInterface() []Advice {
	name := e.Routing.Default
	for _, iface := range e.probes.Interfaces {
		if name == "" && isReachable(iface) {
			name = iface.Name
		}
	}
	if word(name, "") == "" {
		return nil
	}
	return []Advice{{Name: ncclenv.Ifname, Value: "=" + name, Why: "Where the ranks meet. It carries no RDMA traffic, and every node needs an interface of this name."}}
}

func isReachable(iface probe.Interface) bool {
	return iface.Addr.IsGlobalUnicast() && ncclenv.InterfaceFilter("^docker,virbr").Takes(iface.Name, ncclenv.AnyPort)
}

func adviseGID(ports []port) (advice []Advice) {
	first, found := ports[0].bestGID()
	if !ports[0].isRoCE() || !found {
		return nil
	}
	if !first.Addr.Is4In6() {
		advice = append(advice, Advice{Name: ncclenv.AddrFamily, Value: "AF_INET6", Why: "The ports have no IPv4 address, which is all that NCCL looks for."})
	}
	if !slices.ContainsFunc(ports, func(p port) bool { gid, _ := p.bestGID(); return gid.Index != first.Index }) {
		advice = append(advice, Advice{
			Name: ncclenv.GIDIndex, Value: strconv.Itoa(first.Index), Optional: true,
			Why: "Only for NCCL before 2.21. Later versions find the index, which can differ between nodes and pods.",
		})
	}
	return advice
}

func advisePKey(ports []port) []Advice {
	keys := ports[0].PKeys
	for _, index := range slices.Sorted(maps.Keys(keys)) {
		if key := keys[index]; key > host.FullMember && index == 0 {
			break
		} else if key > host.FullMember {
			return []Advice{{Name: ncclenv.PKey, Value: strconv.Itoa(index), Why: fmt.Sprintf("The index of partition %#x, as index 0 is no full membership.", key)}}
		}
	}
	return nil
}

func (e *exam) adviseClass(ports []port) []Advice {
	p := ports[0]
	if !p.hasPriorities() {
		return nil
	}
	dscp := p.losslessDSCP(e.probes.Priorities[p.Interface])
	if dscp == 0 {
		return nil
	}
	class := strconv.Itoa(trafficClass(dscp))
	return []Advice{
		{Name: ncclenv.Class, Value: class, Why: fmt.Sprintf("DSCP %d with ECN, which leads to the priority that PFC protects.", dscp)},
		{Name: ucxClass, Value: class, Why: "The same, for UCX."},
	}
}
