package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/shell"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// A use is a container in its workload.
type use struct {
	*container
	pod      *pod
	workload *workload
	span     ncclenv.Span
	followed shell.Script
}

func (u use) String() string {
	var parts []string
	if len(u.workload.pods) > 1 && u.pod.role != "" {
		parts = append(parts, u.pod.role)
	}
	if len(u.pod.containers) > 1 {
		parts = append(parts, "container "+u.name)
	}
	if parts == nil {
		return u.workload.title
	}
	return fmt.Sprintf("%s (%s)", u.workload.title, strings.Join(parts, ", "))
}

func (v *verdict) report(u use, at finding.Place, severity finding.Severity, cause finding.Code, evidence string, fix ...string) {
	v.found.AddAt(at, severity, cause, u.String(), evidence, fix...)
}

// isGang is true of the kinds whose pods work as one, such as PyTorchJob and RayJob. Those of a
// Job, a StatefulSet or a RayCluster may, and those of a Deployment do not.
func isGang(kind string) bool {
	kind = strings.ToLower(kind)
	return strings.HasSuffix(kind, "job") && !slices.Contains([]string{"job", "cronjob", "scaledjob"}, kind) || kind == "jobset" || kind == "leaderworkerset"
}

func (v *verdict) judgeWorkload(w *workload) {
	var uses []use
	for _, p := range w.pods {
		for _, c := range p.containers {
			settings := v.settings(w, c)
			script, err := v.budget.Follow(c.scriptAt, c.script, settings)
			if err != nil { // Kubernetes' own $(NAME) need not be valid shell
				v.found.AddAt(c.scriptAt, finding.Unknown, code.NotChecked, w.title, "The command of container "+c.name+" "+whyNotFollowed(err)+", so only its env was checked.")
				script = shell.Script{Commands: []shell.Command{{Settings: settings}}}
			}
			uses = append(uses, use{container: c, pod: p, workload: w, followed: script})
		}
	}
	span, isGroup := spanOf(w, uses)
	job := ncclenv.Job{Span: span, Plugin: w.has(isEFA)}
	if w.has(isRDMA) && span == ncclenv.MaybeManyNodes {
		job.Span = ncclenv.ManyNodes // whoever asks for RDMA means to use it
	}
	for _, u := range uses {
		u.span = span
		var found []finding.Finding
		for _, command := range u.followed.Commands {
			found = append(found, command.Check(job)...)
		}
		v.adopt(u, append(found, u.followed.Mistakes(job.Span)...))
		v.judgeAccess(u, isGroup)
		v.judgeOffers(u)
		v.judgeNetworks(u)
		if !slices.ContainsFunc(found, func(f finding.Finding) bool { return f.Code == code.SocketIfname && f.Severity == finding.Fail }) {
			for _, command := range u.followed.Commands {
				// An MPI launcher's settings are for the workers' interfaces.
				if _, launches := command.Runs("mpirun", "mpiexec"); !command.Wraps && (u.has(isGPU) || u.has(isRDMA)) && (!launches || len(w.pods) == 1) {
					v.judgeNetworkSettings(u, command.Settings)
				}
			}
		}
		v.judgeForwarding(u)
		v.judgeMemory(u)
	}
}

// adopt takes findings on settings, naming the workload where no line does.
func (v *verdict) adopt(u use, found []finding.Finding) {
	for _, f := range found {
		if f.File == "" {
			f.Subject, f.Evidence, f.Place = u.String(), f.Subject+": "+f.Evidence, finding.Place{}
		}
		v.found = append(v.found, f)
	}
}

func (v *verdict) settings(w *workload, c *container) ncclenv.Settings {
	configMap := func(name string) ncclenv.Settings {
		v.usedMaps[w.namespace+"/"+name] = true
		return v.configMaps[w.namespace+"/"+name]
	}
	settings := ncclenv.Settings{}
	for _, name := range c.fromMaps {
		maps.Copy(settings, configMap(name))
	}
	for name, key := range c.fromKeys {
		delete(settings, name)
		if setting, found := configMap(key.Name)[key.Key]; found {
			settings[name] = setting
		}
	}
	maps.Copy(settings, c.settings)
	return settings
}

func (v *verdict) judgeLoneConfigMaps() {
	for _, name := range slices.Sorted(maps.Keys(v.configMaps)) {
		if !v.usedMaps[name] {
			v.found = append(v.found, ncclenv.Check(ncclenv.Job{Settings: v.configMaps[name]})...)
		}
	}
}

// spanOf also reports a group of pods, such as a RayCluster, in which a job may or may not span several.
func spanOf(w *workload, uses []use) (span ncclenv.Span, isGroup bool) {
	told, distributed := ncclenv.MaybeManyNodes, false
	for _, u := range uses {
		distributed = distributed || u.distributed
		told = max(told, u.container.span)
		for _, command := range u.followed.Commands {
			told = max(told, command.Span())
		}
	}
	workers, counted, hasGPUs := 0, true, w.has(isGPU)
	for _, p := range w.pods {
		if p.has(isGPU) || !hasGPUs && p.role != "Launcher" {
			workers, counted = workers+p.copies, counted && p.copies > 0
		}
	}
	independent := slices.Contains([]string{"Deployment", "ReplicaSet", "DaemonSet", "Rollout", "CloneSet", "RayService"}, w.kind) && !w.splitsModel
	switch gang := isGang(w.kind); {
	case slices.ContainsFunc(w.pods, func(p *pod) bool { return p.overNVLink }):
		return ncclenv.OneNode, false
	case told != ncclenv.MaybeManyNodes:
		return told, false
	case workers > 1 && (gang || distributed && !independent):
		return ncclenv.ManyNodes, false
	case workers == 1 && counted && (gang || w.kind == "Job") && w.life == nil:
		return ncclenv.OneNode, false
	}
	return ncclenv.MaybeManyNodes, workers > 1 && !independent && !slices.Contains(closedKinds, w.kind)
}

// wantsRDMA reports whether the container's settings are of use only with RDMA.
func (u use) wantsRDMA() bool {
	return slices.ContainsFunc(u.followed.Commands, func(c shell.Command) bool {
		return c.Settings[ncclenv.Disable].Number() == 0 && (c.Settings[ncclenv.HCA].Value != "" || strings.EqualFold(c.Settings[ncclenv.Net].Value, "IB"))
	})
}

// judgeAccess checks that a container that needs RDMA devices is given them.
func (v *verdict) judgeAccess(u use, isGroup bool) {
	if u.mountsDevices && u.has(isEFA) && !u.security.privileged {
		v.report(u, u.devAt, finding.Warn, code.NoDeviceAccess, "A hostPath volume covers the EFA devices that the container was given with all of the node's. "+
			"If libfabric meets one that it may not open, it finds none, and NCCL falls back to TCP.", "Remove the volume. The device plugin mounts the devices.")
	}
	// A DaemonSet is a device plugin or a monitor, and only lists the devices.
	if u.has(isRDMA) || u.security.privileged || u.pod.dynamicDevices || u.workload.kind == "DaemonSet" && u.span != ncclenv.ManyNodes {
		return
	}
	ask := "Add the cluster's RDMA resource, such as rdma/ib: 1, to this container's resources.limits. This lists them:\n$ verbena doctor cluster"
	if offered := v.offered(); len(offered) > 0 {
		ask = "Add the RDMA resource to this container's resources.limits. The nodes have " + termtext.Escape(finding.Names(offered)) + "."
	}
	switch unknown := names(u.resources, mayBeRDMA); {
	case u.mountsDevices && len(unknown) == 0:
		severity := finding.Fail
		if !u.has(isGPU) || u.span != ncclenv.ManyNodes {
			severity = finding.Warn
		}
		v.report(u, u.devAt, severity, code.NoDeviceAccess,
			"A hostPath volume shows the devices in /dev/infiniband, but the container may not open them. It can list them, and cannot use RDMA.", ask)
	case !u.has(isGPU) || u.span == ncclenv.OneNode:
	case u.span == ncclenv.MaybeManyNodes && !isGroup && !u.wantsRDMA() && !u.pod.has(isRDMA) && !u.pod.initRDMA:
	case len(unknown) > 0:
		v.report(u, u.resourcesAt, finding.Unknown, code.NotRequested,
			"The container asks for no resource that is known to be RDMA. It does ask for "+finding.Names(unknown)+", which may be.")
	case u.pod.has(isRDMA) || u.pod.initRDMA:
		v.report(u, u.resourcesAt, finding.Fail, code.NotRequested,
			"Another container of the pod asks for RDMA, but devices are given to each container alone. This one has the GPUs, and would use TCP.", ask)
	case u.span == ncclenv.ManyNodes:
		v.report(u, u.resourcesAt, finding.Fail, code.NotRequested,
			"The job spans several pods with GPUs, but this container asks for no RDMA resource. It gets no devices, so NCCL falls back to TCP without an error.",
			ask, ncclenv.IfIntended(code.NotRequested))
	case isGroup:
		v.report(u, u.resourcesAt, finding.Warn, code.NotRequested,
			"The group has several pods with GPUs, and this container asks for no RDMA resource. A job or a model that spans them would use TCP.",
			ask, ncclenv.IfIntended(code.NotRequested))
	default:
		v.report(u, u.resourcesAt, finding.Warn, code.NotRequested,
			"The container's NCCL settings are for RDMA, but it asks for no RDMA resource and so gets no devices.", ask)
	}
}

// judgeForwarding knows that Open MPI gives the ranks on other nodes only the variables named with -x.
func (v *verdict) judgeForwarding(u use) {
	if u.workload.kind != "MPIJob" || u.pod.role != "Launcher" {
		return
	}
	for _, command := range u.followed.Commands {
		args, isMPI := command.Runs("mpirun")
		all := strings.Join(args, " ")
		if !isMPI || !shell.Known(all) && !strings.Contains(all, "-x ") || strings.Contains(all, "-genv") || strings.Contains(all, "env_list") || strings.Contains(all, "NCCL_*") {
			continue
		}
		lost := slices.DeleteFunc(slices.Sorted(maps.Keys(command.Settings)), func(name string) bool {
			inWorkers := slices.ContainsFunc(u.workload.pods, func(p *pod) bool {
				return p != u.pod && slices.ContainsFunc(p.containers, func(c *container) bool { return c.settings[name].Value != "" || c.fromMaps != nil })
			})
			return !ncclenv.ChoosesNetwork(name) || inWorkers || slices.ContainsFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
		})
		if len(lost) > 0 {
			v.report(u, command.Settings[lost[0]].Place, finding.Warn, code.EnvMisplaced,
				"Only the launcher has "+finding.Names(lost)+". Open MPI does not pass it on to the ranks in the workers.", "Give mpirun -x "+strings.Join(lost, " -x ")+".")
		}
	}
}

func (v *verdict) judgeMemory(u use) {
	if !u.has(isRDMA) {
		return
	}
	s := u.security
	mayLock := s.privileged || slices.ContainsFunc(s.capabilities, func(c string) bool {
		return slices.Contains([]string{"IPC_LOCK", "CAP_IPC_LOCK", "ALL"}, strings.ToUpper(c))
	})
	notRoot := s.user != 0 || s.nonRoot
	const runtimeLimit = "Set LimitMEMLOCK=infinity in the unit of containerd or CRI-O, on every node."
	switch {
	case mayLock && notRoot:
		v.report(u, u.securityAt, finding.Warn, code.Memlock,
			"IPC_LOCK has no effect for a user other than root. The container can pin only what its runtime's limit allows, often 8 MiB.", runtimeLimit, "Or run it as root.")
	case !mayLock && u.workload.life == nil:
		v.report(u, u.securityAt, finding.Unknown, code.Memlock,
			"Without IPC_LOCK, the container can pin only what its runtime's limit allows. Clusters made for RDMA lift that; elsewhere it is often 8 MiB.",
			"If 'ulimit -l' in a pod is not unlimited, add IPC_LOCK to securityContext.capabilities.add.")
	}
	if total(u.resources, isGPU) > 1 && !u.hasShm && !u.pod.hostIPC {
		v.report(u, u.at, finding.Info, code.SharedMemory, "The container has several GPUs and only 64 MiB in /dev/shm, which NCCL can outgrow.",
			"Mount an emptyDir with medium: Memory there.")
	}
}
