package tree

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestNamesThatAreMoreThanNamesOnWindowsAreRefused(t *testing.T) {
	for _, name := range []string{`..\secret`, `C:secret`, "f:stream", "NUL", "f.", ".. ", `\\nas\share`} {
		err := playTo(t, t.TempDir(), true, slices.Concat(sayEnter("asked"), sayFile(name), sayLeave))
		expect.ErrText(t, err, "not a plain file name")
	}
}

func TestAShortNameDoesNotReplaceItsFile(t *testing.T) {
	base := t.TempDir()
	long := base + `\dst\asked\a rather long name.txt`
	write(t, long, []byte("mine"))
	buf := make([]uint16, windows.MAX_LONG_PATH)
	_, err := windows.GetShortPathName(windows.StringToUTF16Ptr(long), &buf[0], uint32(len(buf)))
	expect.OK(t, err)
	short := filepath.Base(windows.UTF16ToString(buf))
	if short == filepath.Base(long) {
		t.Skip("this volume has no short names")
	}
	expect.ErrText(t, playTo(t, base, true, slices.Concat(sayEnter("asked"), sayFile("free~1"), sayFile(short), sayLeave)), "short name for")
	wantContent(t, long, "mine")
	wantContent(t, base+`\dst\asked\free~1`, "evil")
}

func TestAReadOnlyFileIsReplaced(t *testing.T) {
	src, dst, _ := oldAndNew(t, 10)
	expect.OK(t, os.Chmod(dst+"/f", 0o400))
	mustCopy(t, src+"/f", dst)
	wantSame(t, describe(t, dst), describe(t, src))
}

func TestAFileThatIsOpenIsReplacedOnceClosed(t *testing.T) {
	src, dst, _ := oldAndNew(t, 10)
	open, err := os.Open(dst + "/f")
	expect.OK(t, err)
	defer open.Close()
	expect.ErrText(t, (&run{from: src + "/f", to: dst}).copy(t), "close any program that has it open")
	wantContent(t, dst+"/f", "old")
	open.Close()
	mustCopy(t, src+"/f", dst)
	wantSame(t, describe(t, dst), describe(t, src))
}

func TestWhetherAllMayRead(t *testing.T) {
	for acl, want := range map[string]bool{
		"D:(A;;FA;;;SY)(A;;FA;;;BA)": false,
		"D:(A;;FA;;;SY)(A;;FR;;;BU)": true,
		"D:(D;;FR;;;BG)(A;;FR;;;WD)": false,
		"D:(A;OIIO;FR;;;WD)":         false,
	} {
		descriptor, err := windows.SecurityDescriptorFromString(acl)
		expect.OK(t, err)
		if got := allMayRead(descriptor); got != want {
			t.Errorf("%s: got %v", acl, got)
		}
	}
}
