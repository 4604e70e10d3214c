//go:build unix

package pcap

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAReplacedCaptureIsPrivateToo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "old.pcap")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chmod(path, 0o664)); err != nil {
		t.Fatal(err)
	}
	capture, err := Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer capture.Close()
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info.Mode(), err)
	}
}
