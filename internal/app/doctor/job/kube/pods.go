package kube

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// A life is the state of a pod that exists.
type life struct {
	machine string
	ended   bool
	// refusal is the scheduler's message, while it finds no node.
	refusal   string
	refusalAt finding.Place
	ownerKind string
}

// gangLabels join pods that have different controllers but work as one.
var gangLabels = [][2]string{
	{"training.kubeflow.org/job-name", "PyTorchJob"},
	{"jobset.sigs.k8s.io/jobset-name", "JobSet"},
	{"leaderworkerset.sigs.k8s.io/group-key", "LeaderWorkerSet"},
}

// readLife returns nil for a pod that is only a manifest.
func readLife(o object) (owner string, l *life) {
	phase := o.get("status", "phase").text()
	if phase == "" {
		return "", nil
	}
	l = &life{machine: o.get("spec", "nodeName").text(), ended: phase == "Succeeded" || phase == "Failed"}
	for _, n := range o.get("status", "conditions").items() {
		if n.get("type").text() == "PodScheduled" && n.get("status").text() == "False" {
			l.refusal, l.refusalAt = n.get("message").text(), place(o.file, n.get("message"))
		}
	}
	for _, n := range o.get("metadata", "ownerReferences").items() {
		if l.ownerKind == "" || n.get("controller").text() == "true" {
			l.ownerKind, owner = n.get("kind").text(), n.get("name").text()
		}
	}
	for _, label := range gangLabels {
		if name := o.get("metadata", "labels", label[0]).text(); name != "" && !isGang(l.ownerKind) {
			l.ownerKind, owner = label[1], name
		}
	}
	if l.ownerKind == "PyTorchJob" && o.get("metadata", "labels", "training.kubeflow.org/operator-name").text() == "mpi-operator" {
		l.ownerKind = "MPIJob" // whose launcher belongs to a Job, and has the same label
	}
	if owner != "" {
		owner = object{kind: l.ownerKind, namespace: o.namespace, name: owner}.String()
	}
	return owner, l
}

// distinct turns the pods of each controller back into one workload, with a template
// for each shape of pod, so that a job of a thousand pods is judged once.
func distinct(all []*workload) (workloads []*workload) {
	owners := make(map[string]*workload)
	shapes := make(map[string]*pod)
	for _, w := range all {
		if w.owner == "" {
			workloads = append(workloads, w)
			continue
		}
		owner := owners[w.owner]
		if owner == nil {
			owner = &workload{title: w.owner, kind: w.life.ownerKind, namespace: w.namespace, life: w.life}
			owners[w.owner], workloads = owner, append(workloads, owner)
		}
		p := *w.pods[0]
		shape := w.owner
		for _, c := range p.containers {
			shape += fmt.Sprint(" ", c.name, c.has(isGPU), c.has(isRDMA))
			for _, name := range slices.Sorted(maps.Keys(c.settings)) {
				shape += " " + name + "=" + c.settings[name].Value
			}
		}
		if like := shapes[shape]; like != nil {
			like.copies++
		} else {
			p.role = w.title
			shapes[shape], owner.pods = &p, append(owner.pods, &p)
		}
	}
	return workloads
}

var insufficient = regexp.MustCompile(`Insufficient ([\w./-]*\w)`)

// judgePending explains the pods that the scheduler refuses for want of RDMA.
func (v *verdict) judgePending() {
	used := make(map[[2]string]int64) // by node and resource
	for _, w := range v.workloads {
		if w.life != nil {
			for name, n := range w.pods[0].wants() {
				used[[2]string{w.life.machine, name}] += n
			}
		}
	}
	var found finding.List
	reported := make(map[string]bool)
	for _, w := range v.workloads {
		if w.life == nil || reported[w.owner] {
			continue
		}
		for _, match := range insufficient.FindAllStringSubmatch(w.life.refusal, -1) {
			if name := match[1]; isRDMA(name) {
				severity, why, fix := v.whyPending(name, max(1, w.pods[0].wants()[name]), used)
				found.AddAt(w.life.refusalAt, severity, code.PodPending, cmp.Or(w.owner, w.title),
					fmt.Sprintf("Pending, and the scheduler says %q. %s", match[0], why), fix)
				reported[w.owner] = w.owner != ""
			}
		}
	}
	v.found = append(v.found, finding.MergeAlike(found)...)
}

func (p *pod) wants() map[string]int64 {
	sums := make(map[string]int64)
	for _, c := range p.containers {
		for _, name := range names(c.resources, isRDMA) {
			sums[name] += c.resources[name]
		}
	}
	return sums
}

func (v *verdict) whyPending(name string, want int64, used map[[2]string]int64) (severity finding.Severity, why, fix string) {
	if why, fix := v.shortfall(name, want); why != "" {
		return finding.Fail, why, fix
	}
	if len(v.machines) == 0 {
		return finding.Warn, "Without the list of nodes, it is not known whether they lack it or are busy.", "$ verbena doctor cluster"
	}
	var free, cordoned int
	for _, m := range v.machines {
		if m.allocatable[name]-used[[2]string{m.name, name}] < want {
			continue
		}
		if m.cordoned {
			cordoned++
		} else {
			free++
		}
	}
	switch {
	case free > 0:
		return finding.Warn, fmt.Sprintf("That is true of only some nodes. Enough is free on %s, as far as the pods seen here show, so something else keeps it off them.",
			finding.Count(free, "node")), "Look at their GPUs, taints and labels, and at the whole message:\n$ kubectl describe pod POD"
	case cordoned > 0:
		return finding.Fail, "The only nodes with enough free are cordoned.", "$ kubectl uncordon NODE"
	}
	return finding.Warn, "Other pods hold it on every node that has enough.",
		"Wait for them. If it is a shared device, raise rdmaHcaMax in the device plugin's configuration."
}
