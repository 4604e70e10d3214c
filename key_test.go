package verbena_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

var keyDigits = strings.Repeat("c0ffee42", 8)

func keyFile(t *testing.T, text string, mode os.FileMode) string {
	path := filepath.Join(t.TempDir(), "lab.key")
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	expect.OK(t, os.Chmod(path, mode))
	return path
}

func TestKeyFileAsPeopleSaveIt(t *testing.T) {
	want := bytes.Repeat([]byte{0xc0, 0xff, 0xee, 0x42}, 8)
	for _, text := range []string{
		keyDigits, keyDigits + "\n", keyDigits + "\r\n", "\ufeff" + keyDigits + "\r\n", "\n  " + strings.ToUpper(keyDigits) + " \t\n\n",
	} {
		if got := expect.Value(verbena.ReadKeyFile(keyFile(t, text, 0o400)))(t); !bytes.Equal(got, want) {
			t.Errorf("%q gives %x", text, got)
		}
	}
}

func TestBadKeyFileNamesTheCauseAndNotTheKey(t *testing.T) {
	for text, cause := range map[string]string{
		"": "is empty", "\r\n": "is empty", keyDigits[:40]: "too short: it has 40 of", keyDigits + "00": "too long",
		strings.Repeat(keyDigits, 1000): "too long", keyDigits + "\n" + keyDigits: "on one line", "my c0ffee password": "other than a key",
		"\xff\xfec\x000\x00": "UTF-16",
	} {
		_, err := verbena.ReadKeyFile(keyFile(t, text, 0o600))
		if expect.Err(t, err, verbena.ErrInvalid, cause, "lab.key", "verbena keygen"); strings.Contains(err.Error(), "c0ffee") {
			t.Errorf("%q quotes the file", err)
		}
	}
	expect.Err(t, expect.ErrOf(verbena.ReadKeyFile(filepath.Join(t.TempDir(), "none"))), fs.ErrNotExist, "read the key")
}

func TestKeyFileThatOthersCanUse(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has no mode bits")
	}
	for mode, allowed := range map[os.FileMode]bool{0o644: false, 0o604: false, 0o620: false, 0o602: false, 0o700: true, 0o640: os.Geteuid() == 0} {
		if _, err := verbena.ReadKeyFile(keyFile(t, keyDigits, mode)); allowed {
			expect.OK(t, err)
		} else {
			expect.Err(t, err, verbena.ErrInvalid, "open to other users", "chmod 600")
		}
	}
}
