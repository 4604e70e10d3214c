package tree

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// contents is the name of a source that has none of its own, such as "." or "/".
// What it holds goes straight into the destination.
const contents = "."

// A source is something to send.
type source struct {
	name string // at the receiver
	open string // for its origin
	kind fs.FileMode
}

// An origin is where sources are opened: an [os.Root], or anywhere.
type origin interface {
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	OpenRoot(name string) (*os.Root, error)
	Readlink(name string) (string, error)
	Lstat(name string) (fs.FileInfo, error)
	Name() string
}

// anywhere opens the paths that the user gave. It follows links, as scp does: who
// names one means what it leads to.
type anywhere struct{}

func (anywhere) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}
func (anywhere) OpenRoot(name string) (*os.Root, error) { return os.OpenRoot(name) }
func (anywhere) Readlink(name string) (string, error)   { return os.Readlink(name) }
func (anywhere) Lstat(name string) (fs.FileInfo, error) { return os.Stat(name) }
func (anywhere) Name() string                           { return "" }

// nameOf returns the name that a path with forward slashes arrives under.
func nameOf(slashed string) string {
	if name := path.Base(slashed); name != ".." && name != "/" {
		return name
	}
	return contents
}

// matches is as a shell has it: a wildcard does not match a leading dot.
func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok && (strings.HasPrefix(pattern, ".") || !strings.HasPrefix(name, ".")) && name != contents
}

// Expand replaces each path that does not exist with those that it matches as a
// pattern, if there are any.
func Expand(patterns []string) (paths []string) {
	for _, pattern := range patterns {
		var found []string
		if _, err := os.Lstat(pattern); err != nil {
			found, _ = filepath.Glob(filepath.Clean(pattern)) // a bad pattern is a name that is missing
			found = slices.DeleteFunc(found, func(p string) bool {
				return !matches(filepath.Base(pattern), filepath.Base(p))
			})
		}
		if len(found) == 0 {
			found = []string{pattern}
		}
		paths = append(paths, found...)
	}
	return paths
}

// Sources are the paths to send.
type Sources struct {
	Paths     []string
	Recursive bool
	// Measure adds up their size meanwhile, for a progress bar at either end.
	Measure bool
	// Extended says that the receiver knows the extensions of wire.go.
	Extended bool
}

// Check returns the first problem if there is nothing that could be sent.
func (s Sources) Check() error {
	if found, problems := s.find(); len(found) == 0 && len(problems) > 0 {
		return problems[0]
	}
	return nil
}

func (s Sources) find() (found []source, problems []error) {
	for _, p := range s.Paths {
		name := nameOf(filepath.ToSlash(p[len(filepath.VolumeName(p)):]))
		info, err := os.Stat(p)
		switch {
		case err != nil:
		case info.IsDir() && !s.Recursive:
			err = errors.New("is a folder; add -r to copy it")
		default:
			found = append(found, source{name, p, info.Mode().Type()})
			continue
		}
		problems = append(problems, at(p, err))
	}
	return found, problems
}

// measure returns the size of all regular files. It gives up when stop is closed.
func measure(sources []source, stop <-chan struct{}) (total int64) {
	for _, src := range sources {
		if info, err := os.Stat(src.open); err == nil && !info.IsDir() {
			total += info.Size()
			continue
		}
		// The separator makes it follow a link.
		_ = filepath.Walk(src.open+string(filepath.Separator), func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				total += info.Size()
			}
			select {
			case <-stop:
				return fs.SkipAll
			default:
				return nil
			}
		})
	}
	return total
}
