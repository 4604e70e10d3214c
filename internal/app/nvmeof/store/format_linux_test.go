package store

import (
	"os"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestOnlyRawImages(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		format, magic string
		offset, size  int
	}{
		{"qcow2", "QFI\xfb\x00\x00\x00\x03", 0, 4096},
		{"qcow", "QFI\xfb\x00\x00\x00\x01", 0, 4096},
		{"QED", "QED\x00", 0, 4096},
		{"VMDK", "KDMV\x01", 0, 4096},
		{"VMDK", "# Disk DescriptorFile\nversion=1\n", 0, 300},
		{"VHDX", "vhdxfile", 0, 4096},
		{"VHD", "conectix", 0, 4096},
		{"VHD", "conectix", 4096 - 512, 4096},
		{"VDI", "\x7f\x10\xda\xbe", 64, 4096},
		{"Parallels", "WithouFreSpacExt", 0, 4096},
	} {
		content := make([]byte, c.size)
		copy(content[c.offset:], c.magic)
		expect.OK(t, os.WriteFile("image", content, 0o600))
		wantRefusal(t, "is in "+c.format+" format", Options{}, "image")
		wantRefusal(t, "--raw", Options{ReadOnly: true}, "image")
		wantContent(t, "image", content)
		if c.size >= ImageBlockSize {
			expect.OK(t, mustOpen(t, "image", Options{Raw: true}).Close())
			copy(content[1024:], content[:1024]) // as when a raw disk holds such a file
			clear(content[:1024])
			clear(content[2048:])
			expect.OK(t, os.WriteFile("image", content, 0o600))
			expect.OK(t, mustOpen(t, "image", Options{}).Close())
		}
	}
}
