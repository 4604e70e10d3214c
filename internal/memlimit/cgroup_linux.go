package memlimit

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A cgroupVersion names what one version of the memory controller provides. See
// cgroup-v1/memory.rst and cgroup-v2.rst in the kernel's admin guide.
type cgroupVersion struct {
	fileSystem string
	controller string // in /proc/self/cgroup and among the mount's options; v2 names none
	limit      string
	usage      string
	// cache is the keys of memory.stat for file pages, which the kernel reclaims before
	// it kills. Unlike "file" and "cache", they leave out tmpfs and locked pages.
	cache [2]string
}

var cgroupVersions = []cgroupVersion{
	{"cgroup", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", [2]string{"total_active_file", "total_inactive_file"}},
	{"cgroup2", "", "memory.max", "memory.current", [2]string{"active_file", "inactive_file"}},
}

// considerCgroups takes this process's cgroup, and every parent that it can see.
func (t *tightest) considerCgroups(root fs.FS) {
	memberships, mounts := read(root, "proc/self/cgroup"), read(root, "proc/self/mountinfo")
	for _, v := range cgroupVersions {
		group := v.groupIn(memberships)
		mountPoint, below := v.locate(mounts, group)
		for mountPoint != "" {
			if room, ok := v.room(root, path.Join(".", mountPoint, below)); ok {
				t.consider(room, "the memory limit of cgroup "+group+" ("+v.limit+")")
			}
			if below == "/" {
				break
			}
			group, below = path.Dir(group), path.Dir(below)
		}
	}
}

// groupIn finds the process's cgroup in lines such as "4:memory:/user.slice".
func (v cgroupVersion) groupIn(memberships string) string {
	for line := range strings.SplitSeq(memberships, "\n") {
		if parts := strings.SplitN(line, ":", 3); len(parts) == 3 && lists(parts[1], v.controller) {
			return parts[2]
		}
	}
	return ""
}

// mountEscapes undoes the escapes in the paths of mountinfo.
var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// locate returns a mount that shows group, and the group's path below it. A container
// often has only its own part of the hierarchy mounted. See proc_pid_mountinfo(5).
func (v cgroupVersion) locate(mounts, group string) (mountPoint, below string) {
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		if !strings.HasPrefix(after, v.fileSystem+" ") {
			continue
		}
		mount, super := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || v.controller != "" && !lists(super[len(super)-1], v.controller) {
			continue
		}
		top := strings.TrimSuffix(mountEscapes.Replace(mount[3]), "/")
		if rest, ok := strings.CutPrefix(group+"/", top+"/"); ok && group != "" && !strings.HasPrefix(rest, "../") {
			mountPoint, below = mountEscapes.Replace(mount[4]), path.Join("/", rest) // a later mount hides an earlier one
		}
	}
	return mountPoint, below
}

func lists(commaSeparated, name string) bool {
	return slices.Contains(strings.Split(commaSeparated, ","), name)
}

// noLimit is above any real limit. Version 1 shows none as nearly 2^63, and version 2 as "max".
const noLimit = 1 << 62

// room returns what the cgroup in dir has left, if it has a limit.
func (v cgroupVersion) room(root fs.FS, dir string) (int64, bool) {
	limit, ok := number(read(root, path.Join(dir, v.limit)))
	if !ok || limit >= noLimit {
		return 0, false
	}
	used, _ := number(read(root, path.Join(dir, v.usage)))
	stat := read(root, path.Join(dir, "memory.stat"))
	for _, key := range v.cache {
		cached, _ := field(stat, key)
		used -= cached
	}
	return limit - max(used, 0), true
}
