package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

const (
	multusNetworks = "k8s.v1.cni.cncf.io/networks"
	multusResource = "k8s.v1.cni.cncf.io/resourceName"
)

// A network is one that a pod asks Multus for.
type network struct {
	Name      string `json:"name"`
	Interface string `json:"interface"`
	at        finding.Place
}

// An attachment is the definition of one.
type attachment struct {
	plugin   string
	resource string
}

var (
	networkItem = regexp.MustCompile(`^(?:[a-z0-9-]+/)?([a-z0-9][a-z0-9.-]*)(?:@([^\s/@]+))?$`)
	ipoibName   = regexp.MustCompile(`^ib(\d|[ps]\d|o\d|P\d)`)
	// plainPlugins make one interface, with the name that Multus gives. Multi-NIC CNI makes net1-0, net1-1 and so on.
	plainPlugins = strings.Fields("macvlan ipvlan ipoib sriov ib-sriov host-device")
)

// parseNetworks reads Multus' two forms: a JSON list, or NAMESPACE/NAME@INTERFACE with commas between.
func parseNetworks(text string) (networks []network, err error) {
	if strings.ContainsAny(text, `[{"`) {
		if err := json.Unmarshal([]byte(text), &networks); err != nil {
			return nil, fmt.Errorf("it is not a JSON list of objects: %w", err)
		}
		if slices.ContainsFunc(networks, func(n network) bool { return n.Name == "" }) {
			return nil, fmt.Errorf("an entry has no %q", "name")
		}
		return networks, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		match := networkItem.FindStringSubmatch(strings.TrimSpace(item))
		if match == nil {
			return nil, fmt.Errorf("%q is not NAME, NAMESPACE/NAME or NAME@INTERFACE", strings.TrimSpace(item))
		}
		networks = append(networks, network{Name: match[1], Interface: match[2]})
	}
	return networks, nil
}

func (s *Objects) readNetworks(o object, p *pod, annotations node) {
	for key, value := range annotations.fields() {
		text, at := strings.TrimSpace(value.text()), place(o.file, value)
		switch {
		case key != multusNetworks && strings.EqualFold(strings.TrimSuffix(key, "s")+"s", multusNetworks):
			s.found.AddAt(at, finding.Fail, code.NetworkAttachment, o.String(), "Multus ignores the annotation "+key+", so the pod gets no second network.",
				"Call it "+multusNetworks+".")
			p.otherNetworks = true
		case key != multusNetworks:
			// Other ways to more interfaces, such as GKE's and Spiderpool's.
			p.otherNetworks = p.otherNetworks || key == "networking.gke.io/interfaces" || key == "v1.multus-cni.io/default-network" ||
				strings.Contains(key, "spidernet.io/")
			p.dynamicDevices = p.dynamicDevices || key == "networking.gke.io/interfaces" || strings.HasSuffix(key, "/rdma-resource-inject")
		case isPlaceholder(text):
			p.otherNetworks = true
		case len(value.items()) > 0:
			s.found.AddAt(at, finding.Fail, code.NetworkAttachment, o.String(), "The annotation "+key+" is a list, and the API server takes only a string.",
				"Separate the names with commas, or put the JSON in quotes.")
			p.otherNetworks = true
		case text != "":
			var err error
			if p.networks, err = parseNetworks(text); err != nil {
				s.found.AddAt(at, finding.Fail, code.NetworkAttachment, o.String(), fmt.Sprintf("Multus cannot read the annotation %s, so the pod will not start: %v.", key, err),
					"Write the networks' names with commas between them.")
				p.otherNetworks = true
			}
			for i := range p.networks {
				p.networks[i].at = at
			}
		}
	}
}

// checkOuterNetworks finds the annotation on a workload, where its pods do not get it.
func (s *Objects) checkOuterNetworks(o object) {
	outer := o.get("metadata", "annotations", multusNetworks)
	pods := s.workloads[len(s.workloads)-1].pods
	if outer.Node == nil || o.kind == "Pod" || !slices.Contains(closedKinds, o.kind) ||
		slices.ContainsFunc(pods, func(p *pod) bool { return p.networks != nil || p.otherNetworks || p.hostNetwork }) {
		return
	}
	s.found.AddAt(place(o.file, outer), finding.Fail, code.NetworkAttachment, o.String(),
		fmt.Sprintf("The annotation %s is on the %s itself. Multus reads it from pods, so they get no second network.", multusNetworks, o.kind),
		"Move it to metadata.annotations of the pod template.")
	for _, p := range pods {
		p.otherNetworks = true
	}
}

func (s *Objects) addAttachment(o object) {
	type plugin struct{ Type, Master string }
	var config struct {
		plugin
		Plugins []plugin
	}
	at := o.get("spec", "config")
	if o.kind == "MacvlanNetwork" {
		at = o.get("spec", "master")
		config.plugin = plugin{"macvlan", at.text()}
	} else if err := json.Unmarshal([]byte(cmp.Or(at.text(), "{}")), &config); err != nil && !isPlaceholder(at.text()) {
		s.found.AddAt(place(o.file, at), finding.Fail, code.NetworkAttachment, o.String(),
			fmt.Sprintf("Its config is not valid JSON, so pods that use it will not start: %v.", err), "Correct the JSON.")
	}
	first := append(config.Plugins, config.plugin)[0]
	if first.Type == "macvlan" && ipoibName.MatchString(first.Master) {
		s.found.AddAt(place(o.file, at), finding.Fail, code.IPoIBMode, o.String(),
			fmt.Sprintf("By its name, %s is an IPoIB interface. macvlan needs Ethernet, so pods fail to start with \"invalid argument\".", first.Master),
			`Use the IPoIB plugin: "type": "ipoib", or an IPoIBNetwork.`)
	}
	s.attachments[o.name] = attachment{first.Type, o.get("metadata", "annotations", multusResource).text()}
}

// judgeNetworks checks that a container's devices come with the interfaces that RoCE needs.
func (v *verdict) judgeNetworks(u use) {
	p := u.pod
	if p.hostNetwork && len(p.networks) > 0 {
		v.report(u, p.networks[0].at, finding.Warn, code.NetworkAttachment, "With hostNetwork, Multus is never asked, and the networks in the annotation are not attached.",
			"Remove one of the two.")
	}
	if p.hostNetwork || p.otherNetworks || p.dynamicDevices {
		return
	}
	for _, n := range p.networks {
		if a := v.attachments[n.Name]; a.resource != "" && !p.has(func(name string) bool { return name == a.resource }) {
			v.report(u, n.at, finding.Warn, code.NetworkAttachment,
				fmt.Sprintf("The network %s takes its device from %s, which the pod does not ask for. It will not start unless a webhook adds that.", n.Name, a.resource),
				fmt.Sprintf("Add %s: 1 to resources.limits.", termtext.Escape(a.resource)))
			break
		}
	}
	for _, name := range names(u.resources, isRDMA) {
		lower := strings.ToLower(name)
		if len(p.networks) == 0 && (strings.Contains(lower, "roce") || strings.Contains(lower, "sriov")) {
			v.report(u, u.resourcesAt, finding.Warn, code.GIDEmpty,
				fmt.Sprintf("The pod asks for %s but for no network on that card. RoCE then has no GID to connect from; InfiniBand needs none.", name),
				"Add the annotation "+multusNetworks+" to the pod, or use hostNetwork: true.")
			break
		}
	}
}

// judgeNetworkSettings checks the settings that depend on a pod's interfaces.
func (v *verdict) judgeNetworkSettings(u use, settings ncclenv.Settings) {
	p := u.pod
	if p.hostNetwork || p.otherNetworks || p.dynamicDevices {
		return
	}
	interfaces := []string{"lo", "eth0"}
	severity, outcome := finding.Fail, "NCCL will not start."
	for i, n := range p.networks {
		interfaces = append(interfaces, cmp.Or(n.Interface, fmt.Sprint("net", i+1)))
		if !slices.Contains(plainPlugins, v.attachments[n.Name].plugin) {
			severity, outcome = finding.Unknown, "NCCL will not start, unless a network's plugin names its own."
		}
	}
	filter, heeded := settings.InterfaceFilter()
	if heeded && !slices.ContainsFunc(interfaces, func(name string) bool { return filter.Takes(name, ncclenv.AnyPort) }) {
		v.report(u, settings[ncclenv.Ifname].Place, severity, code.SocketIfname,
			fmt.Sprintf("%s=%s matches none of the pod's interfaces, which are %s. %s", ncclenv.Ifname, settings[ncclenv.Ifname].Value, finding.Names(interfaces), outcome),
			"Set it to eth0. It carries no RDMA traffic.")
	}
	// Pods that share a port share its table of GIDs. A virtual function has its own.
	shares := u.has(func(name string) bool { return strings.HasPrefix(name, "rdma/") }) &&
		slices.ContainsFunc(p.networks, func(n network) bool {
			if a, given := v.attachments[n.Name]; given {
				return a.plugin == "macvlan" || a.plugin == "ipvlan"
			}
			return !strings.Contains(n.Name, "sriov") && !strings.Contains(n.Name, "ipoib")
		})
	if index, set := settings[ncclenv.GIDIndex]; set && shares && index.Number() >= 0 {
		v.report(u, index.Place, u.span.Lesser(), code.GIDIndex,
			fmt.Sprintf("%s is fixed at %s, but each pod on a shared port gets its own slots of the GID table. No one index fits them all.", ncclenv.GIDIndex, index.Value),
			"Remove it, and use NCCL 2.26.2 or later, which finds the pod's own slot.")
	}
}
