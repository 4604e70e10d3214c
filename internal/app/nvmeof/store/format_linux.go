package store

import (
	"fmt"
	"io"
)

// A signature marks a format of image that is not raw.
type signature struct {
	format string
	driver string // qemu-img's name for it
	offset int64  // from the end if negative
	magic  string
}

// signatures are those that QEMU's drivers in block/ look for. LUKS is left out,
// as that is also what a raw disk holds once a host has encrypted it.
var signatures = []signature{
	{"qcow", "qcow", 0, "QFI\xfb\x00\x00\x00\x01"},
	{"qcow2", "qcow2", 0, "QFI\xfb"},
	{"QED", "qed", 0, "QED\x00"},
	{"VMDK", "vmdk", 0, "KDMV"},
	{"VMDK", "vmdk", 0, "COWD"},
	{"VMDK", "vmdk", 0, "\xbe\xba\xfe\xca\x00\x00\x00\x00"}, // seSparse
	{"VMDK", "vmdk", 0, "# Disk DescriptorFile"},
	{"VHDX", "vhdx", 0, "vhdxfile"},
	{"VHD", "vpc", 0, "conectix"},
	{"VHD", "vpc", -512, "conectix"}, // a fixed one has only this footer, which a host would overwrite
	{"VDI", "vdi", 64, "\x7f\x10\xda\xbe"},
	{"Parallels", "parallels", 0, "WithoutFreeSpace"},
	{"Parallels", "parallels", 0, "WithouFreSpacExt"},
	{"Bochs", "bochs", 0, "Bochs Virtual HD Image"},
	{"DMG", "dmg", -512, "koly\x00\x00\x00\x04"},
}

// checkRaw refuses an image whose bytes are not the disk's. A host would see its
// header and tables as blocks, and destroy it with the first write.
func checkRaw(path string, image io.ReaderAt, length int64) error {
	for _, s := range signatures {
		offset, found := s.offset, make([]byte, len(s.magic))
		if offset < 0 {
			offset += length
		}
		// A block that cannot be read is for the host to hear of.
		if _, err := image.ReadAt(found, offset); err == nil && string(found) == s.magic {
			return fmt.Errorf("%s is in %s format, and only raw images can be served; make one with "+
				"'qemu-img convert -f %s -O raw IMAGE NEW', or, if it is a raw disk to which a host wrote that signature, add --raw",
				path, s.format, s.driver)
		}
	}
	return nil
}
