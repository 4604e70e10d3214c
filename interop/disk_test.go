//go:build interop

package interop

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

const diskPatience = 10 * time.Minute

// A diskTarget is a running "verbena disk".
type diskTarget struct {
	*testlab.Process
	nqn     string
	connect string // the command that it printed
}

func startDisk(t *testing.T, m *testlab.Machine, cmd testlab.Command) diskTarget {
	t.Helper()
	p := m.Start(t, cmd.WithTimeout(diskPatience))
	connect := p.WaitLine(t, "nvme connect")
	first := strings.Fields(p.WaitLine(t, "^listening"))
	return diskTarget{p, first[len(first)-1], connect}
}

// An nvmeInitiator is a guest with Linux's nvme-rdma.
type nvmeInitiator struct {
	*testlab.Machine
	t          *testing.T
	complaints string // in its kernel's log before the test
}

func newNVMeInitiator(t *testing.T, guest *testlab.Machine) *nvmeInitiator {
	t.Helper()
	lab.AddModules(t, guest, "nvme_rdma", "ext4")
	i := &nvmeInitiator{Machine: guest, t: t}
	i.complaints = i.sh(kernelComplaints)
	return i
}

// A timer that ran late tells only of a busy machine.
const kernelComplaints = "dmesg --level emerg,alert,crit,err,warn | sed /hrtimer/d"

func (i *nvmeInitiator) sh(format string, args ...any) string {
	i.t.Helper()
	return i.MustRun(i.t, testlab.Shell(fmt.Sprintf(format, args...)).WithTimeout(diskPatience))
}

// attach connects as the target said to, and returns the first namespace's device.
func (i *nvmeInitiator) attach(target diskTarget, flags string) string {
	i.t.Helper()
	i.t.Cleanup(func() {
		i.sh("for c in /sys/class/nvme/*; do [ ! -e $c ] || echo 1 >$c/delete_controller; done")
	})
	// A busy machine can hold an emulated guest up for longer than the usual 5 s.
	i.sh("%s --keep-alive-tmo 30 %s", target.connect, flags)
	return i.device(target, 1)
}

// device waits for a namespace. Linux numbers them in the order in which it happens to find them.
func (i *nvmeInitiator) device(target diskTarget, namespace int) string {
	i.t.Helper()
	_, uuid, _ := strings.Cut(target.WaitLine(i.t, fmt.Sprint("^namespace ", namespace)), "UUID ")
	return strings.TrimSpace(i.sh(`
		until found=$(grep -ls %s /sys/block/nvme*/uuid | grep -v 'nvme[0-9]*c'); do sleep 0.1; done
		found=${found%%/uuid}
		echo /dev/${found##*/}`, uuid))
}

func (i *nvmeInitiator) wantQuietKernel() {
	i.t.Helper()
	if news := strings.TrimPrefix(i.sh(kernelComplaints), i.complaints); news != "" {
		i.t.Errorf("the initiator's kernel complained:\n%s", news)
	}
}

// verifyingFio writes blocks of random sizes at depth 32, and then reads and checks them.
func verifyingFio(device, flags string) string {
	return "fio --name verify --filename " + device + " --direct 1 --ioengine libaio --iodepth 32 --rw randwrite " +
		"--verify crc32c --verify_fatal 1 --verify_state_save 0 --thread " + flags
}

func TestDiskHoldsExt4ForLinux(t *testing.T) {
	host, linux, dir := lab.Host(t), newNVMeInitiator(t, lab.Guest(t)), lab.TempDir(t)
	image, scratch := filepath.Join(dir, "ext4.img"), filepath.Join(dir, "scratch.img")
	target := startDisk(t, host, soft(t, "disk", image, scratch, "--size", "32M", "--allow", "192.0.2.0/24"))

	wantText(t, linux.sh("nvme discover -t rdma -a %v -s 4420", host.IPv4),
		"trtype:  rdma", "adrfam:  ipv4", "trsvcid: 4420", "subnqn:  "+target.nqn, "traddr:  "+host.IPv4.String())
	device := linux.attach(target, "--nr-write-queues 1 --nr-poll-queues 1")
	second := linux.device(target, 2)
	wantText(t, linux.sh("nvme list; nvme id-ctrl %s; grep . /sys/class/nvme/*/queue_count", device),
		device, "Verbena disk", "33.55  MB", "512   B", "nn        : 2", "subnqn    : "+target.nqn, "\n4\n")

	sum := linux.sh(`
		mkfs.ext4 -q %[1]s
		mkdir -p /tmp/disk; mount %[1]s /tmp/disk; trap 'umount /tmp/disk' EXIT
		seq 500000 >/tmp/disk/numbers
		cp -r /usr/include/rdma /tmp/disk
		sha256sum </tmp/disk/numbers`, device)
	linux.sh("%s", verifyingFio(second, "--bsrange 512-256k --size 8M"))
	health := linux.sh("nvme smart-log %s --output-format json", device)
	if !regexp.MustCompile(`(?s)"critical_warning":0,.*"data_units_written":"?[23]\d\b.*"media_errors":"?0`).MatchString(health) {
		t.Errorf("want a healthy disk that has taken fio's 8 MiB and about 4 of ext4's:\n%s", health)
	}
	wantText(t, linux.sh("nvme disconnect -n %s", target.nqn), "disconnected 1 controller")
	linux.wantQuietKernel()
	target.WaitLine(t, " disconnected$")

	host.MustRun(t, testlab.Cmd("fsck.ext4", "-fn", image))
	numbers := host.MustRun(t, testlab.Cmd("debugfs", "-R", "cat numbers", image))
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(numbers))); !slices.Contains(strings.Fields(sum), got) || len(numbers) < 3e6 {
		t.Errorf("the image holds %d bytes with the sum %s, and the initiator wrote %s", len(numbers), got, sum)
	}
}
