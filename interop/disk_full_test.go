//go:build interop && interop_full

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// fails runs a script that must fail, and say why in these words.
func (i *nvmeInitiator) fails(script string, words ...string) {
	i.t.Helper()
	result := i.Run(i.t, testlab.Shell(script))
	if result.ExitCode == 0 {
		i.t.Errorf("%s: %v", script, result)
	}
	wantText(i.t, result.Stdout+result.Stderr, words...)
}

// nvmeWrite sends one Write command: 4 KiB of a letter.
func nvmeWrite(device string, block int, letter, flags string) string {
	return fmt.Sprintf(`head -c 4096 /dev/zero | tr '\0' %s >/tmp/block; nvme write %s -s %d -c 7 -z 4096 -d /tmp/block %s`,
		letter, device, block, flags)
}

func TestDiskRecipeOnAMachineWithoutRDMA(t *testing.T) {
	host, bare := lab.Host(t), lab.BareGuest(t)
	image := filepath.Join(lab.TempDir(t), "disk.img")
	target := startDisk(t, host, soft(t, "disk", image, "--size", "8M", "--allow", "nqn.2026-01.org.example:bare"))
	stdout, _ := target.Output()
	_, recipe, _ := strings.Cut(stdout, ":\n\n")
	bare.MustRun(t, testlab.Shell(recipe))
	bare.MustRun(t, testlab.Shell("until [ -e /dev/nvme0n1 ]; do sleep 0.1; done; echo pasted | dd of=/dev/nvme0n1 conv=fsync"))
	if got := host.MustRun(t, testlab.Cmd("head", "-n", "1", image)); got != "pasted\n" {
		t.Errorf("the image begins with %.20q", got)
	}
}

// No packet is dropped: that makes rxe end the connection, also to Linux's own target.
func TestDiskPassesFio(t *testing.T) {
	for _, path := range []struct {
		version ipVersion
		mtu     int
		tmpfs   bool // where small writes take another way
	}{{4, 4200, false}, {6, 1500, true}} {
		t.Run(fmt.Sprintf("%+v", path), func(t *testing.T) {
			host, linux := lab.Host(t), newNVMeInitiator(t, lab.Guest(t))
			host.SetMTU(t, path.mtu)
			linux.SetMTU(t, path.mtu)
			image := filepath.Join(lab.TempDir(t), "disk.img")
			if path.tmpfs {
				host.MustRun(t, testlab.Cmd("mount", "-t", "tmpfs", "images", filepath.Dir(image)))
			}
			target := startDisk(t, host, soft(t, "disk", image, "--size", "64M", "--allow-any", "--listen", path.version.of(host).String()))
			wantText(t, linux.sh("nvme discover -t rdma -a %v -s 4420", path.version.of(host)), fmt.Sprint("adrfam:  ipv", path.version))
			device := linux.attach(target, "--nr-write-queues 1")
			linux.sh("%s", verifyingFio(device, "--bsrange 512-2m"))
			linux.sh("%s", verifyingFio(device, "--bsrange 512-16k --size 4M --fsync 64 --verify_backlog 50"))

			linux.sh("blkdiscard -z -l 1M %s; cmp -n 1M %[1]s /dev/zero; blkdiscard -f %[1]s", device)
			if blocks := host.MustRun(t, testlab.Cmd("stat", "-c", "%s %b", image)); blocks != "67108864 0\n" && blocks != "67108864 8\n" {
				t.Errorf("after a discard, the image's length and blocks are %s", blocks)
			}
			linux.wantQuietKernel()
		})
	}
}

// Linux sends again only the writes that had no response, so fio finds any that had one and is missing.
func TestDiskKilledUnderLoadLosesNothing(t *testing.T) {
	host, linux := lab.Host(t), newNVMeInitiator(t, lab.Guest(t))
	image := filepath.Join(lab.TempDir(t), "disk.img")
	serve := soft(t, "disk", image, "--size", "48M", "--allow-any")
	target := startDisk(t, host, serve)
	device := linux.attach(target, "--reconnect-delay 1 --keep-alive-tmo 5")
	fio := linux.Start(t, testlab.Shell(verifyingFio(device, "--bsrange 512-64k --rate ,4m")).WithTimeout(diskPatience))

	for _, mebibytes := range []int{8, 24} {
		host.MustRun(t, testlab.Shell(fmt.Sprintf("until [ $(stat -c %%b %s) -gt %d ]; do sleep 0.02; done", image, mebibytes<<11)))
		target.Signal(syscall.SIGKILL)
		target.Wait(t)
		host.MustRun(t, testlab.Shell(fmt.Sprintf("[ $(stat -c %%b %s) -lt %d ]", image, 44<<11))) // fio has more to write
		target = startDisk(t, host, serve)
		target.WaitLine(t, " connected$")
	}
	if result := fio.Wait(t); result.ExitCode != 0 || !strings.Contains(result.Stdout, "READ: ") {
		t.Fatal(result)
	}
	log := strings.TrimPrefix(linux.sh(kernelComplaints), linux.complaints)
	t.Logf("the initiator's kernel:\n%s", log)
	if strings.Contains(log, "identifiers changed") || strings.Contains(log, "I/O error") {
		t.Error("the initiator lost its disk")
	}
	if theirs, ours := linux.sh("cksum <%s", device), host.MustRun(t, testlab.Shell("cksum <"+image)); theirs != ours {
		t.Errorf("the initiator reads %s, and the image holds %s", theirs, ours)
	}
	linux.sh("nvme disconnect -n %s", target.nqn) // once the target has gone, that takes a minute
}

func TestDiskRefusesAndGoesOn(t *testing.T) {
	first, second := lab.Guests(t)
	host, linux, other := lab.Host(t), newNVMeInitiator(t, first), newNVMeInitiator(t, second)
	const friend = "nqn.2026-01.org.example:friend"
	image := filepath.Join(lab.TempDir(t), "disk.img")
	host.MustRun(t, testlab.Shell("seq 1000000 | head -c 1M >"+image))
	target := startDisk(t, host, soft(t, "disk", image, "--read-only", "--allow", first.IPv4.String(), "--allow", friend))
	device := linux.attach(target, "")

	other.fails(target.connect)
	other.fails(fmt.Sprintf("nvme discover -t rdma -a %v -s 4420", host.IPv4))
	other.fails(fmt.Sprintf("nvme connect -t rdma -a %v -s 4420 -q %s -n nqn.2026-01.org.example:none", host.IPv4, friend))
	wantText(t, other.sh(kernelComplaints), "Connect for subsystem "+target.nqn+" is not allowed", "Invalid Data Parameter, subsysnqn")
	target.WaitLine(t, fmt.Sprintf("refused %v .*--allow", second.IPv4))

	others := other.attach(target, "-q "+friend)
	wantText(t, other.sh("blockdev --getro %s", others), "1")
	other.fails(nvmeWrite(others, 0, "x", ""), "Write Protected")
	other.fails("nvme write-zeroes "+others+" -s 0 -c 0", "Write Protected")
	other.fails("nvme dsm "+others+" -d -s 0 -b 1", "Write Protected")
	other.fails("nvme read "+others+" -s 2047 -c 1 -z 1024", "LBA Out of Range")
	other.fails("nvme io-passthru "+others+" -o 2 -n 1 -r -l 512 --cdw12 7", "Data SGL Length Invalid")
	other.fails("nvme io-passthru "+others+" -o 0x7e -n 1", "Invalid Command Opcode")
	wantText(t, other.sh("nvme error-log %s -e 3; nvme fw-log %[1]s; nvme effects-log %[1]s --csi 0; nvme get-feature %[1]s -f 6", others),
		"LBA Out of Range", "frs1", "Write Zeroes", "value:0x00000001")

	want := host.MustRun(t, testlab.Shell("seq 1000000 | head -c 1M | cksum"))
	if a, b := linux.sh("cksum <%s", device), other.sh("cksum <%s", others); a != want || b != want {
		t.Errorf("the hosts read %s and %s, want %s", a, b, want)
	}
	linux.wantQuietKernel()
}

func TestDiskThatIsFull(t *testing.T) {
	host, linux, dir := lab.Host(t), newNVMeInitiator(t, lab.Guest(t)), lab.TempDir(t)
	host.MustRun(t, testlab.Cmd("mount", "-t", "tmpfs", "-o", "size=1M,mode=777", "small", dir))
	target := startDisk(t, host, soft(t, "disk", filepath.Join(dir, "disk.img"), "--size", "8M", "--allow-any"))
	device := linux.attach(target, "")

	// The 22nd write fits in part.
	linux.fails("dd if=/dev/urandom of="+device+" bs=48k count=40 oflag=direct", "No space left on device", "21+0 records out")
	target.WaitLine(t, "no space left")
	linux.sh("blkdiscard %s; %s", device, nvmeWrite(device, 8000, "x", "--force-unit-access"))
}

func TestDiskWhoseSyncFails(t *testing.T) {
	host, linux := lab.Host(t), newNVMeInitiator(t, lab.Guest(t))
	dir := lab.TempDir(t)
	target := startDisk(t, host, testlab.Cmd("strace", "-f", "-o", os.DevNull, "--seccomp-bpf", "-e", "trace=fdatasync", "-e", "inject=fdatasync:error=EIO",
		lab.Build(t, "./cmd/verbena"), "disk", filepath.Join(dir, "a.img"), filepath.Join(dir, "b.img"), "--size", "8M", "--allow-any").AsNobody())
	a := linux.attach(target, "")
	b := linux.device(target, 2)

	linux.sh("%s", nvmeWrite(a, 0, "x", ""))
	linux.fails("nvme flush "+a, "Write Fault")
	linux.sh("%s", nvmeWrite(b, 0, "x", ""))
	linux.fails(nvmeWrite(b, 0, "x", "--force-unit-access"), "Write Fault")
	linux.fails("dd if=/dev/zero of="+a+" count=1 oflag=direct", "No data available") // a medium error, to Linux
	wantText(t, linux.sh("nvme smart-log %s --output-format json", a), `"critical_warning":4`)
}

// The loop device's file stands for stable storage: a write reaches it only when it is synced.
func TestDiskOnABlockDeviceAndVerbs(t *testing.T) {
	first, server := lab.Guests(t)
	linux := newNVMeInitiator(t, first)
	lab.AddModules(t, server, "loop", "ext4")
	sh := func(script string) string { return strings.TrimSpace(server.MustRun(t, testlab.Shell(script))) }
	loop := sh(`mkdir /tmp/media; mount -t tmpfs -o size=16M media /tmp/media; truncate -s 16M /tmp/media/platter
		loop=$(losetup --find --show --sector-size 4096 /tmp/media/platter); chmod 666 $loop; echo $loop
		echo 0 >/proc/sys/vm/dirty_writeback_centisecs`)
	t.Cleanup(func() {
		sh("losetup -d " + loop + "; umount -l /tmp/media; rmdir /tmp/media; echo 500 >/proc/sys/vm/dirty_writeback_centisecs")
	})
	serve := testlab.Cmd("prlimit", "--memlock=8388608", lab.Build(t, "./cmd/verbena"), "disk", loop, "--allow-any").AsNobody()

	sh("mkfs.ext4 -q " + loop + "; mkdir -p /tmp/disk; mount " + loop + " /tmp/disk")
	wantText(t, server.Run(t, serve).String(), "exit status 1", "is in use")
	sh("umount /tmp/disk")
	target := startDisk(t, server, serve)
	target.WaitLine(t, "provider verbs")
	target.WaitLine(t, "warning: the locked-memory limit .* 1 of 8")
	wantText(t, server.Run(t, testlab.Cmd("mount", loop, "/tmp/disk")).String(), "busy")

	device := linux.attach(target, "--nr-write-queues 1")
	wantText(t, linux.sh("blockdev --getss --getsize64 %s", device), "4096\n16777216\n")
	linux.sh("%s; blkdiscard -z -l 1M %s; cmp -n 1M %[2]s /dev/zero; blkdiscard -f %[2]s", verifyingFio(device, "--bsrange 4k-1m"), device)
	if blocks := sh("stat -c %b /tmp/media/platter"); blocks != "0" {
		t.Errorf("after a discard, %s blocks are in use", blocks)
	}
	linux.wantQuietKernel()

	write := func(letter, flags string) string { return nvmeWrite(device, 0, letter, "-c 0 "+flags) }
	for _, step := range []struct{ script, stable string }{
		{write("a", "--force-unit-access"), "a"}, {write("b", ""), "a"}, {"nvme flush " + device, "b"},
	} {
		linux.sh("%s", step.script)
		if got := sh("head -c 1 /tmp/media/platter"); got != step.stable {
			t.Errorf("after %s, stable storage holds %q, want %q", step.script, got, step.stable)
		}
	}

	sh("cat /dev/zero >/tmp/media/filler || true")
	linux.fails(nvmeWrite(device, 100, "c", "-c 0 --force-unit-access"), "Write Fault")
	sh("rm /tmp/media/filler")
	linux.fails("nvme flush "+device, "Write Fault") // a second fdatasync would succeed
	target.Signal(syscall.SIGTERM)
	wantText(t, target.Wait(t).String(), "exit status 1", "writes may have been lost")
}

func TestDiskAndQEMUExcludeEachOther(t *testing.T) {
	host, image := lab.Host(t), filepath.Join(lab.TempDir(t), "disk.img")
	serve := soft(t, "disk", image, "--size", "1M", "--allow-any")
	qemu := testlab.Cmd("qemu-system-x86_64", "-S", "-nodefaults", "-display", "none",
		"-drive", "format=raw,file="+image, "-daemonize")

	target := startDisk(t, host, serve)
	wantText(t, host.Run(t, qemu).String(), "exit status 1", "lock")
	target.Signal(syscall.SIGTERM)
	wantText(t, target.Wait(t).String(), "exit status 0")
	host.MustRun(t, qemu) // it ends with the host
	wantText(t, host.Run(t, serve).String(), "exit status 1", "locked by another program")
}

func TestDiskNeedsUDP4791ForIPv4(t *testing.T) {
	host := lab.Host(t)
	holder := startServer(t, host, soft(t, "serve", "--listen", "0.0.0.0"))
	result := host.Run(t, soft(t, "disk", filepath.Join(lab.TempDir(t), "disk.img"), "--size", "1M", "--allow-any"))
	wantText(t, result.String(), "exit status 1", fmt.Sprintf("UDP port 4791 is held by verbena (pid %d)", holder.PID()))
}

func TestDiskRefusesWhatQEMUImgMakes(t *testing.T) {
	host, image := lab.Host(t), filepath.Join(lab.TempDir(t), "image")
	for _, format := range []string{
		"qcow", "qcow2", "qed", "vdi", "vhdx", "parallels", "vpc", "vpc -o subformat=fixed",
		"vmdk", "vmdk -o subformat=streamOptimized", "vmdk -o subformat=monolithicFlat",
	} {
		host.MustRun(t, testlab.Shell("qemu-img create -f "+format+" "+image+" 8M; chmod 666 "+image))
		wantText(t, host.Run(t, soft(t, "disk", image, "--allow-any")).String(),
			"exit status 1", "qemu-img convert -f "+strings.Fields(format)[0]+" -O raw")
	}
}

func TestDiskRefusesWhatALoopDeviceOrQEMUHolds(t *testing.T) {
	host, image := lab.Host(t), filepath.Join(lab.TempDir(t), "disk.img")
	loop := strings.TrimSpace(host.MustRun(t, testlab.Shell("truncate -s 1M "+image+"; losetup --find --show "+image)))
	t.Cleanup(func() { host.MustRun(t, testlab.Cmd("losetup", "-d", loop)) })
	refusal := func(path string) string {
		return host.Run(t, testlab.Cmd(lab.Build(t, "./cmd/verbena"), "disk", path, "--allow-any").WithTimeout(20*time.Second)).String()
	}
	wantText(t, refusal(image), "exit status 1", "is in use as "+loop)

	host.MustRun(t, testlab.Cmd("qemu-system-x86_64", "-S", "-nodefaults", "-display", "none",
		"-drive", "format=raw,file="+loop, "-daemonize")) // it ends with the host
	wantText(t, refusal(loop), "exit status 1", "locked by another program")
}
