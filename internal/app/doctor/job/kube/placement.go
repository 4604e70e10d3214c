package kube

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// closedKinds have no place for a variable or a resource outside their containers.
// Other kinds may, so only their pod templates are searched.
var closedKinds = strings.Fields("Pod Job CronJob Deployment StatefulSet DaemonSet ReplicaSet MPIJob PyTorchJob")

func isContainers(key string) bool {
	return key == "containers" || key == "initContainers" || key == "ephemeralContainers"
}

// within reports whether a path ends in some keys of a container.
func within(path []string, keys ...string) bool {
	start := len(path) - len(keys)
	return start > 0 && isContainers(path[start-1]) && slices.Equal(path[start:], keys)
}

// checkPlacement finds settings and resources that are indented to the wrong depth.
func (s *Objects) checkPlacement(o object) {
	if o.file == "" {
		return // the API server has accepted it
	}
	closed := slices.Contains(closedKinds, o.kind)
	s.checkOuterNetworks(o)
	o.get("spec").walk([]string{"spec"}, func(path []string, n node) bool {
		key := path[len(path)-1]
		if !closed && !slices.ContainsFunc(path, func(key string) bool { return isContainers(key) || key == "template" }) {
			return true
		}
		if name := misplacedSetting(path, n); name != "" {
			s.reportSetting(o, path, n, name)
			return false
		}
		if isRDMA(key) && n.is(yaml.ScalarNode) && isMisplacedResource(path[:len(path)-1]) {
			s.found.AddAt(place(o.file, n), finding.Fail, code.ResourceInvalid, o.String(),
				fmt.Sprintf("%s is under %s, where it cannot be asked for. The pod is rejected, or runs without RDMA.", key, strings.Join(path[:len(path)-1], ".")),
				"Move it to resources.limits of the container that uses it.")
		}
		return true
	})
}

// checkUnread speaks up for an object that concerns jobs, but in which no pod template was found.
func (s *Objects) checkUnread(o object) {
	var at node
	severity, evidence := finding.Unknown, "It sets NCCL's variables outside a pod template, so it was not checked."
	o.get("spec").walk([]string{"spec"}, func(path []string, n node) bool {
		switch {
		case at.Node != nil:
		case path[len(path)-1] == "containers" && n.is(yaml.MappingNode) && slices.Contains(closedKinds, o.kind):
			at, severity, evidence = n, finding.Fail, "Its containers are not a list, so the API server rejects it. Each must start with a dash."
		case ncclenv.ChoosesNetwork(n.text()) || ncclenv.ChoosesNetwork(path[len(path)-1]):
			at = n
		}
		return at.Node == nil
	})
	if at.Node != nil {
		s.found.AddAt(place(o.file, at), severity, code.NotChecked, o.String(), evidence)
	}
}

// checkSeparated finds objects with no --- between them, of which kubectl keeps the last.
func (s *Objects) checkSeparated(o object) {
	kinds := 0
	for key, value := range o.fields() {
		if key != "kind" {
			continue
		}
		if kinds++; kinds == 2 {
			s.found.AddAt(place(o.file, value), finding.Fail, code.NotChecked, o.String(),
				"It has a second kind, and hides the object above it from kubectl and from the doctor.", "Put a line of --- between the two.")
		}
	}
}

// checkKind returns the kind as Kubernetes spells it. People write "pod", as they do for kubectl.
func (s *Objects) checkKind(o object) string {
	report := func(fix string) {
		s.found.AddAt(place(o.file, o.get("kind")), finding.Fail, code.NotChecked, o.String(), "Kubernetes has no such kind, and rejects the object.", fix)
	}
	if isPlaceholder(o.kind) {
		return o.kind
	}
	name := notInKind.ReplaceAllString(o.kind, "")
	for _, kind := range append([]string{"Node", "ConfigMap", "NetworkAttachmentDefinition"}, closedKinds...) {
		if kind != o.kind && strings.EqualFold(kind, name) {
			report("Write it as " + kind + ".")
			return kind
		}
	}
	if name != o.kind && !capitals.MatchString(o.kind) {
		report("A kind has only letters, digits and hyphens.")
	}
	return o.kind
}

// In lower case, a kind must be a DNS label: ValidateCustomResourceDefinitionNames in apiextensions-apiserver.
var notInKind = regexp.MustCompile(`[^A-Za-z0-9-]`)

// misplacedSetting returns the first of NCCL's variables that n sets in vain.
func misplacedSetting(path []string, n node) string {
	key := path[len(path)-1]
	if strings.HasPrefix(key, "NCCL_") && n.is(yaml.ScalarNode) {
		return key
	}
	inPlace := within(path, "env")
	for _, item := range n.items() {
		if name := item.get("name").text(); !inPlace && strings.HasPrefix(name, "NCCL_") {
			return name
		}
		if name, _, _ := strings.Cut(item.text(), "="); inPlace && strings.HasPrefix(name, "NCCL_") {
			return name
		}
	}
	return ""
}

func (s *Objects) reportSetting(o object, path []string, n node, name string) {
	const fix = "Put it in env of the container that uses it, as an item with a name and a value."
	if path[len(path)-1] == name {
		path = path[:len(path)-1]
	}
	at, where := place(o.file, n), strings.Join(path, ".")
	switch {
	case within(path, "env"):
		s.found.AddAt(at, finding.Fail, code.EnvMisplaced, o.String(),
			name+" is not written as a name and a value, so the API server rejects the pod.", fix)
	case slices.Contains(path, "metadata") || slices.Contains(path, "nodeSelector"):
		s.found.AddAt(at, finding.Warn, code.EnvMisplaced, o.String(), fmt.Sprintf("%s is under %s, which sets no variable.", name, where), fix)
	default:
		s.found.AddAt(at, finding.Fail, code.EnvMisplaced, o.String(),
			fmt.Sprintf("%s is under %s, and Kubernetes has no such field. The object is rejected, or the setting is dropped.", name, where), fix)
	}
}

func isMisplacedResource(path []string) bool {
	if within(path, "resources", "limits") || within(path, "resources", "requests") || len(path) == 0 {
		return false
	}
	return isContainers(path[len(path)-1]) || slices.ContainsFunc(path, func(key string) bool { return key == "resources" || key == "limits" || key == "requests" })
}

// checkContainer applies the API server's rules to what concerns RDMA.
func (s *Objects) checkContainer(o object, n node) {
	if o.file == "" {
		return
	}
	limits := make(map[string]node)
	for name, limit := range n.get("resources", "limits").fields() {
		if limits[name] = limit; !isExtended(name) && rdmaName.MatchString(name) && !isPlaceholderAmount(name) {
			s.found.AddAt(place(o.file, limit), finding.Fail, code.ResourceInvalid, o.String(),
				name+" has no prefix, so the API server rejects the pod.", "Write the whole name, such as rdma/ib. This lists them:\n$ verbena doctor cluster")
		} else if isRDMA(name) && !isPlaceholderAmount(limit.text()) {
			if q, ok := parseQuantity(limit.text()); !ok || q.Sign() < 0 || q.MilliValue()%1000 != 0 {
				s.reportResource(o, limit, fmt.Sprintf("%s is %q, and must be a whole number.", name, limit.text()))
			}
		}
	}
	for name, request := range n.get("resources", "requests").fields() {
		limit, limited := limits[name]
		asked, askedOK := parseQuantity(request.text())
		allowed, allowedOK := parseQuantity(limit.text())
		switch {
		case !isRDMA(name):
		case !limited:
			s.reportResource(o, request, name+" is in requests but not in limits.")
		case allowedOK && !isPlaceholderAmount(request.text()) && (!askedOK || asked.Cmp(allowed) != 0):
			s.reportResource(o, request, fmt.Sprintf("The request for %s is %s and its limit is %s, but they must be equal.", name, request.text(), limit.text()))
		}
	}
	for _, variable := range n.get("env").items() {
		name, value := variable.get("name").text(), variable.get("value")
		if strings.HasPrefix(name, "NCCL_") && value.Node != nil && (value.isBool() || value.Tag == "!!int" || value.Tag == "!!float") {
			s.found.AddAt(place(o.file, value), finding.Fail, code.EnvInvalid, o.String(),
				"The value of "+name+" is not a string, so the API server rejects the pod.", fmt.Sprintf("Put it in quotes: value: %q", value.Value))
		}
	}
}

func (s *Objects) reportResource(o object, at node, evidence string) {
	s.found.AddAt(place(o.file, at), finding.Fail, code.ResourceInvalid, o.String(), evidence+" The API server rejects the pod.",
		"Give it in limits alone, as a whole number. The request then follows.")
}

// checkInitSettings finds settings that only an init container has, and so end with it.
func (s *Objects) checkInitSettings(o object, spec node) {
	for _, n := range spec.get("containers").items() {
		if n.get("envFrom").Node != nil || slices.ContainsFunc(n.get("env").items(), func(v node) bool { return ncclenv.ChoosesNetwork(v.get("name").text()) }) {
			return
		}
	}
	for _, n := range spec.get("initContainers").items() {
		if total(resourceList(n.get("resources", "limits")), isGPU) > 0 {
			continue // a test of its own
		}
		for _, variable := range n.get("env").items() {
			if name := variable.get("name").text(); ncclenv.ChoosesNetwork(name) {
				s.found.AddAt(place(o.file, variable), finding.Warn, code.EnvMisplaced, o.String(),
					name+" is set only in an init container, whose variables the others do not get.", "Move it to env of the container that runs the job.")
				return
			}
		}
	}
}
