package kube

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/shell"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// A workload is an object that has pod templates, or a pod. It keeps none of its
// document, so that a cluster's pods need not fit in memory.
type workload struct {
	title, kind, namespace string
	pods                   []*pod
	// owner is the controller of a pod that exists, and life its state.
	owner string
	life  *life
	// splitsModel means that a Ray service shows a model that is larger than a pod.
	splitsModel bool
}

// A pod is a template, and how many are made from it.
type pod struct {
	role string // among several templates
	// copies is 0 if it cannot be known.
	copies                        int
	hostNetwork, hostIPC          bool
	containers                    []*container
	networks                      []network
	otherNetworks, dynamicDevices bool
	// initRDMA means that an init container asks for RDMA.
	initRDMA bool
	// overNVLink means that it is kept to one NVLink domain, or only measures that.
	overNVLink bool
}

type container struct {
	name                               string
	at, resourcesAt, securityAt, devAt finding.Place
	resources                          resources
	security                           security
	hasShm, mountsDevices              bool

	settings ncclenv.Settings
	// fromMaps are the ConfigMaps of envFrom, and fromKeys those of single variables.
	fromMaps []string
	fromKeys map[string]configMapKey
	// distributed means that it shows a sign of NCCL or of a launcher, and span what its variables say.
	distributed bool
	span        ncclenv.Span
	script      string
	scriptAt    finding.Place
}

// security is the part of a securityContext that matters.
type security struct {
	user                int64
	nonRoot, privileged bool
	capabilities        []string
}

func readSecurity(pod, container node) (s security) {
	for _, n := range []node{pod, container} { // a container inherits only the user
		n.get("runAsUser").decode(&s.user)
		n.get("runAsNonRoot").decode(&s.nonRoot)
	}
	container.get("privileged").decode(&s.privileged)
	container.get("capabilities", "add").decode(&s.capabilities)
	return s
}

type configMapKey struct{ Name, Key string }

// addWorkload finds pod templates by their shape, so that any kind of workload is understood.
func (s *Objects) addWorkload(o object) {
	w := &workload{title: o.String(), kind: o.kind, namespace: o.namespace}
	if o.kind == "Pod" {
		if w.owner, w.life = readLife(o); w.life != nil && w.life.ended {
			return
		}
	}
	if strings.HasPrefix(o.get("apiVersion").text(), "batch.volcano.sh/") {
		w.kind = "VolcanoJob"
	}
	var visit func(n, parent node, role string, copies int)
	visit = func(n, parent node, role string, copies int) {
		if n.get("containers").is(yaml.SequenceNode) {
			w.pods = append(w.pods, s.readPod(o, n, parent, role, copies))
			return
		}
		w.splitsModel = w.splitsModel || n.get("numOfHosts").count() > 1
		copies = min(copies*replicas(n), 1<<15)
		for key, child := range n.fields() {
			if strings.HasSuffix(key, "Template") && key != "jobTemplate" || key != "" && 'A' <= key[0] && key[0] <= 'Z' {
				visit(child, n, key, copies)
			} else {
				visit(child, n, role, copies)
			}
		}
		for _, item := range n.items() {
			visit(item, n, cmp.Or(item.get("name").text(), item.get("groupName").text(), role), copies)
		}
	}
	visit(o.get("spec"), o.node, "", 1)
	for _, match := range parallelSize.FindAllStringSubmatch(o.get("spec", "serveConfigV2").text(), 64) {
		size, _ := strconv.ParseInt(match[2], 10, 64)
		fits := func(p *pod) bool { return len(p.containers) > 0 && total(p.containers[0].resources, isGPU) >= size } // Ray runs in the first
		w.splitsModel = w.splitsModel || match[1] == "pipeline" && size > 1 || !slices.ContainsFunc(w.pods, fits)
	}
	if len(w.pods) > 0 {
		s.workloads = append(s.workloads, w)
		s.checkPlacement(o)
	} else if o.file != "" {
		s.checkUnread(o)
	}
}

// replicas is how many times an object repeats what is below it.
func replicas(n node) int {
	if size := n.get("size"); size.Node != nil && n.get("workerTemplate").Node != nil { // a LeaderWorkerSet's group
		return size.count()
	}
	if n.get("leaderWorkerTemplate").Node != nil { // whose replicas do not talk to each other
		return 1
	}
	for _, key := range []string{"replicas", "parallelism", "minReplicas"} {
		if count := n.get(key); count.Node != nil {
			return count.count() * max(1, n.get("numOfHosts").count()) // Ray's, for each replica
		}
	}
	return 1
}

func (s *Objects) readPod(o object, spec, template node, role string, copies int) *pod {
	p := &pod{role: role, copies: copies, dynamicDevices: len(spec.get("resourceClaims").items()) > 0}
	spec.get("hostNetwork").decode(&p.hostNetwork)
	spec.get("hostIPC").decode(&p.hostIPC)
	s.readNetworks(o, p, template.get("metadata", "annotations"))
	for _, term := range spec.get("affinity", "podAffinity", "requiredDuringSchedulingIgnoredDuringExecution").items() {
		p.overNVLink = p.overNVLink || term.get("topologyKey").text() == "nvidia.com/gpu.clique"
	}
	deviceVolumes := make(map[string]node)
	for _, volume := range spec.get("volumes").items() {
		if path := volume.get("hostPath", "path"); strings.HasPrefix(path.text(), "/dev/infiniband") {
			deviceVolumes[volume.get("name").text()] = path
		}
	}
	for _, n := range spec.get("initContainers").items() {
		s.checkContainer(o, n)
		p.initRDMA = p.initRDMA || total(resourceList(n.get("resources", "limits")), isRDMA) > 0
	}
	for _, n := range spec.get("containers").items() {
		s.checkContainer(o, n)
		c := readContainer(o.file, n)
		c.security = readSecurity(spec.get("securityContext"), n.get("securityContext"))
		for _, mount := range n.get("volumeMounts").items() {
			at := strings.TrimSuffix(mount.get("mountPath").text(), "/")
			c.hasShm = c.hasShm || at == "/dev/shm" || at == "/dev"
			if path, found := deviceVolumes[mount.get("name").text()]; found {
				c.mountsDevices, c.devAt = true, place(o.file, path)
			}
		}
		p.overNVLink = p.overNVLink || strings.Contains(c.script, "nvbandwidth") && !trainingSign.MatchString(c.script)
		p.containers = append(p.containers, c)
	}
	s.containers += max(1, len(p.containers))
	s.checkInitSettings(o, spec)
	return p
}

var (
	distributedSign = regexp.MustCompile(`NCCL_|MASTER_ADDR|WORLD_SIZE|NODE_RANK|accelerate\W+launch|torchrun|torch\.distributed|mpirun|deepspeed|nnodes|pipeline.parallel.size\W*([^\W1]|1\d)|_perf\b`)
	parallelSize    = regexp.MustCompile(`(tensor|pipeline)_parallel_size\W*(\d+)`)
	trainingSign    = regexp.MustCompile(`_perf|python|torchrun`)
	nodeCounts      = []string{"NNODES", "PET_NNODES", "NUM_NODES"}
)

func readContainer(file string, n node) *container {
	c := &container{
		name: n.get("name").text(), at: place(file, n), settings: ncclenv.Settings{}, fromKeys: map[string]configMapKey{},
		resourcesAt: place(file, n.get("resources")), securityAt: place(file, n.get("securityContext")),
		resources: resourceList(n.get("resources", "requests")),
	}
	maps.Copy(c.resources, resourceList(n.get("resources", "limits")))
	for _, source := range n.get("envFrom").items() {
		if source.get("prefix").Node == nil {
			c.fromMaps = append(c.fromMaps, source.get("configMapRef", "name").text())
		}
	}
	for _, variable := range n.get("env").items() {
		c.readVariable(file, variable)
	}
	c.readCommand(file, slices.Concat(n.get("command").items(), n.get("args").items()))
	c.distributed = c.distributed || distributedSign.MatchString(c.script)
	if !c.distributed {
		c.script = ""
	}
	return c
}

func (c *container) readVariable(file string, n node) {
	name, value := n.get("name").text(), n.get("value").text()
	c.distributed = c.distributed || distributedSign.MatchString(name)
	if slices.Contains(nodeCounts, name) {
		c.span = shell.SpanOf(value)
	}
	if !ncclenv.Concerns(name) {
		return
	}
	if source := n.get("valueFrom"); source.Node != nil || isPlaceholder(value) {
		c.fromKeys[name] = configMapKey{source.get("configMapKeyRef", "name").text(), source.get("configMapKeyRef", "key").text()}
		delete(c.settings, name)
		return
	}
	delete(c.fromKeys, name)
	c.settings[name] = ncclenv.Setting{Value: value, Place: place(file, n)}
}

var shellStart = regexp.MustCompile(`(^|/)(ba|da|z)?sh$`)

// readCommand turns a command into a script whose lines are the file's.
func (c *container) readCommand(file string, args []node) {
	if len(args) == 0 {
		return
	}
	var texts []string
	for _, arg := range args {
		texts = append(texts, arg.text())
	}
	if i := shell.ScriptIndex(texts); i >= 0 && shellStart.MatchString(texts[0]) {
		c.script, c.scriptAt = texts[i], textStart(file, args[i])
		return
	}
	var script strings.Builder
	line := args[0].line
	for _, arg := range args {
		const farthest = 100
		for range min(arg.line-line, farthest) {
			script.WriteString("\\\n")
		}
		line = max(line, arg.line)
		quote := "'"
		if strings.Contains(arg.text(), "$(") && !strings.ContainsAny(arg.text(), "\"`\\ ") {
			quote = `"` // Kubernetes fills it in, and here it is unknown
		}
		script.WriteString(quote + strings.ReplaceAll(arg.text(), quote, `'\''`) + quote + " ")
	}
	c.script, c.scriptAt = script.String(), place(file, args[0])
}

func (c *container) has(is func(string) bool) bool { return total(c.resources, is) > 0 }

func (p *pod) has(is func(string) bool) bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool { return c.has(is) })
}

func (w *workload) has(is func(string) bool) bool {
	return slices.ContainsFunc(w.pods, func(p *pod) bool { return p.has(is) })
}
