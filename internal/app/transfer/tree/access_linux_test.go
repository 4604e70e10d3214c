package tree

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// setACL gives path the entries owner::rwx, user:33, group::, mask and other.
func setACL(t *testing.T, path, kind string, named, group, mask, other uint16) {
	t.Helper()
	value := []byte{2, 0, 0, 0}
	for _, e := range [][4]uint16{{1, 7}, {2, named, 33}, {4, group}, {0x10, mask}, {0x20, other}} {
		value, _ = binary.Append(value, binary.LittleEndian, e)
	}
	err := unix.Setxattr(path, "system.posix_acl_"+kind, value, 0)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		t.Skip("this file system has no ACLs, or there is no user 33 in this namespace")
	}
	expect.OK(t, err)
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	expect.OK(t, err)
	if got := info.Mode() &^ fs.ModeDir; got != want {
		t.Errorf("%s has mode %v, want %v", path, got, want)
	}
	if _, err := unix.Getxattr(path, "system.posix_acl_access", nil); err == nil {
		t.Errorf("%s has an ACL", path)
	}
}

func writeMode(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	write(t, path, []byte(content))
	expect.OK(t, os.Chmod(path, mode))
}

// anotherGroup returns one that this user can give a file to.
func anotherGroup(t *testing.T) int {
	groups, _ := os.Getgroups()
	for _, gid := range append(groups, 33) {
		if gid != os.Getegid() && os.Chown(t.TempDir(), -1, gid) == nil {
			return gid
		}
	}
	t.Skip("this user has only one group")
	return 0
}

func TestASourcesACLIsNotWidened(t *testing.T) {
	for _, c := range []struct {
		named, group, mask, other uint16
		want                      fs.FileMode
	}{
		{6, 0, 6, 0, 0o700}, // the mask is not the group's
		{7, 7, 5, 4, 0o754},
		{0, 5, 5, 5, 0o700}, // one user is shut out
	} {
		src, dst := t.TempDir()+"/d", t.TempDir()
		write(t, src+"/f", nil)
		setACL(t, src+"/f", "access", c.named, c.group, c.mask, c.other)
		setACL(t, src, "access", c.named, c.group, c.mask, c.other)
		mustCopy(t, src, dst)
		wantMode(t, dst+"/d/f", c.want)
		wantMode(t, dst+"/d", c.want)
	}
}

func TestADefaultACLGivesNoAccessToACopy(t *testing.T) {
	src, dst := t.TempDir()+"/d", t.TempDir()
	for name := range 2 * fewFiles {
		writeMode(t, src+"/"+string(rune('A'+name))+".txt", "secret", 0o640)
	}
	expect.OK(t, os.Chmod(src, 0o750))
	setACL(t, dst, "default", 7, 7, 7, 0)
	mustCopy(t, src, dst)
	wantMode(t, dst+"/d", 0o750)
	for name := range describe(t, dst+"/d") {
		wantMode(t, dst+"/d/"+name, 0o640)
	}
}

func TestWhatIsThereIsNotOpenedUp(t *testing.T) {
	src, dst := t.TempDir()+"/d", t.TempDir()
	writeMode(t, src+"/same", "same", 0o644)
	expect.OK(t, os.Chmod(src, 0o755))
	mustCopy(t, src, dst)
	expect.OK(t, errors.Join(os.Chmod(dst+"/d", 0o700), os.Chmod(dst+"/d/same", 0o600)))
	for name, modes := range map[string][2]fs.FileMode{"private": {0o644, 0o600}, "script": {0o755, 0o640}, "acl": {0o666, 0o600}} {
		writeMode(t, src+"/"+name, "newer", modes[0])
		writeMode(t, dst+"/d/"+name, "old", modes[1])
	}
	setACL(t, dst+"/d/acl", "access", 6, 0, 6, 0)
	mustCopy(t, src, dst)
	for name, want := range map[string]fs.FileMode{".": 0o700, "same": 0o600, "private": 0o600, "script": 0o750, "acl": 0o600} {
		wantMode(t, dst+"/d/"+name, want)
	}
}

func TestNothingIsOpenWhileItIsWritten(t *testing.T) {
	src, dst := t.TempDir()+"/d", t.TempDir()
	write(t, src+"/f", noise(8<<20))
	left := filepath.Join(dst, "d", partialName("f"))
	writeMode(t, left, "whole, with its final mode", 0o644)
	expect.OK(t, errors.Join(os.Chmod(src, 0o700), os.Chmod(dst+"/d", 0o755)))
	r := run{from: src, to: dst, after: 6 << 20, midway: func(ch *channel.Channel) { ch.Close() }}
	expect.ErrText(t, r.copy(t), "disconnected")
	wantMode(t, left, 0o600)
	wantMode(t, dst+"/d", 0o700)
}

func TestAGroupsAccessDoesNotPassToAnother(t *testing.T) {
	gid := anotherGroup(t)
	src, plain, team := t.TempDir(), t.TempDir(), t.TempDir()
	writeMode(t, src+"/own", "", 0o664)
	writeMode(t, src+"/team", "", 0o660)
	expect.OK(t, errors.Join(os.Chown(src+"/team", -1, gid), os.Chown(team, -1, gid), os.Chmod(team, fs.ModeSetgid|0o770)))
	mustCopy(t, src+"/.", plain)
	mustCopy(t, src+"/.", team)
	for path, want := range map[string]fs.FileMode{plain + "/own": 0o664, plain + "/team": 0o600, team + "/own": 0o644, team + "/team": 0o660} {
		wantMode(t, path, want)
	}
}

func TestAReplacedFileKeepsItsOwner(t *testing.T) {
	uid, gid := os.Geteuid(), anotherGroup(t)
	if uid == 0 {
		uid = 33
	}
	src := t.TempDir() + "/f"
	writeMode(t, src, "newer", 0o640)
	// In a folder like /tmp, anyone could have put the old file there.
	for folder, want := range map[fs.FileMode][]int{0o755: {uid, gid}, fs.ModeSticky | 0o777: {os.Geteuid(), os.Getegid()}} {
		if uid == os.Geteuid() {
			want = []int{uid, gid}
		}
		dst := t.TempDir()
		writeMode(t, dst+"/f", "old", 0o640)
		expect.OK(t, errors.Join(os.Chown(dst+"/f", uid, gid), os.Chmod(dst, folder)))
		mustCopy(t, src, dst)
		info, err := os.Stat(dst + "/f")
		expect.OK(t, err)
		if got := []int{int(statOf(info).Uid), int(statOf(info).Gid)}; !slices.Equal(got, want) {
			t.Errorf("in a folder with mode %v the owner and group are %v, want %v", folder, got, want)
		}
		if want[1] == gid {
			wantMode(t, dst+"/f", 0o640)
		} else {
			wantMode(t, dst+"/f", 0o600)
		}
		if again := mustCopy(t, src, dst); again.Moved != 0 {
			t.Errorf("a second run moved %d bytes", again.Moved)
		}
	}
}

// NFS does so to root, and SMB may to everyone.
func TestResumingWhereFilesGetAnotherOwner(t *testing.T) {
	defer func(was int) { user = was }(user)
	user++
	photos, backup := halfCopied(t, "", cut)
	mustCopy(t, photos, backup)
	wantSame(t, describe(t, backup), describe(t, photos))
}
