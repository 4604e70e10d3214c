package tree

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// withProbe makes an empty file with a random name in d, if it can, for as long as use runs.
func (d *folder) withProbe(use func(name string)) {
	if name, ok := d.placeProbe(); ok {
		use(name)
		_ = d.Remove(name)
	}
}

func (d *folder) placeProbe() (name string, ok bool) {
	name = partialName(rand.Text())
	file, err := d.open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err == nil {
		file.Close()
	}
	return name, err == nil
}

// makeSample describes a new file in d, or is nil if there can be none.
func (d *folder) makeSample() (info fs.FileInfo) {
	d.withProbe(func(name string) { info, _ = d.Lstat(name) })
	return info
}

// A Probe is a file with a random name in the destination. A sender that sees it
// shares that folder with the receiver. Host names and device numbers cannot tell,
// as two machines may mount one file system at different paths.
type Probe struct {
	Path   []byte `json:"path"`            // absolute, with slashes and without links
	Rename []byte `json:"rename,omitzero"` // the name that the only source will take
}

// PlaceProbe returns nil if it cannot write to the destination. The caller must
// remove the probe before the copy starts.
func (d Destination) PlaceProbe() (probe *Probe, remove func()) {
	top, rename, err := d.open()
	if err != nil {
		return nil, func() {}
	}
	name, ok := top.placeProbe()
	if folder, err := realPath(top.Name()); ok && err == nil {
		probe = &Probe{[]byte(path.Join(filepath.ToSlash(folder), name)), []byte(rename)}
	}
	return probe, func() {
		_ = top.Remove(name)
		top.close()
	}
}

// CheckApart refuses a source that holds the probe's destination, or that would arrive in its own place.
func (s Sources) CheckApart(probe *Probe) error {
	if probe == nil || !isPartialName(path.Base(string(probe.Path))) {
		return nil
	}
	found, _ := s.find()
	for _, src := range found {
		switch {
		case src.kind.IsDir() && probe.liesIn(src.open):
			return at(src.open, errors.New("cannot be copied into itself; choose a destination outside it"))
		case probe.landsOnItself(src):
			return at(src.open, errors.New("is its own destination, as both ends see the same file; choose another"))
		}
	}
	return nil
}

// liesIn tries each tail of the path, by a root so that no link leads out of the folder.
func (p *Probe) liesIn(folder string) bool {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return false
	}
	defer root.Close()
	tail := string(p.Path[max(len(p.Path)-maxText, 0):])
	for more := true; more; _, tail, more = strings.Cut(tail, "/") {
		if _, err := root.Lstat(tail); err == nil {
			return true
		}
	}
	return false
}

func (p *Probe) landsOnItself(src source) bool {
	resolved, err := realPath(src.open)
	if err != nil {
		return false
	}
	parent := filepath.Dir(resolved)
	if _, err := os.Lstat(filepath.Join(parent, path.Base(string(p.Path)))); err != nil {
		return false
	}
	from, _ := os.Stat(resolved)
	to, _ := os.Lstat(filepath.Join(parent, cmp.Or(string(p.Rename), src.name)))
	return os.SameFile(from, to)
}

// realPath returns an absolute path without links.
func realPath(name string) (string, error) {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return "", err
	}
	if strings.HasPrefix(name, "..") { // Abs would climb from $PWD, which may end in a link
		here, err := realPath(".")
		return filepath.Join(here, name), err
	}
	if name, err = filepath.Abs(name); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}
