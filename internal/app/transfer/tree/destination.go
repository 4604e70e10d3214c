package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Destination is where a copy goes, and what may arrive there.
type Destination struct {
	// Path is a folder to copy into, or else the name for the only source.
	Path      string
	Recursive bool
	// Requested, if set, are the paths or patterns that the sender was asked for.
	// Any other name is refused.
	Requested []string
}

// Check reports whether Path, or else its parent, is there.
func (d Destination) Check() error {
	top, _, err := d.open()
	if err == nil {
		top.close()
	}
	return err
}

// open returns the folder that sources arrive in, and the name that the only
// source takes if Path is no folder.
func (d Destination) open() (top *folder, rename string, err error) {
	path := d.Path
	if info, err := os.Stat(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, "", at(path, err)
	} else if err != nil || !info.IsDir() {
		if target, err := filepath.EvalSymlinks(path); err == nil { // the user's own link is followed
			path = target
		}
		path, rename = filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	}
	if path == "" {
		path = "."
	}
	root, err := os.OpenRoot(path)
	if err == nil {
		top, err = newFolder(root)
	}
	return top, rename, at(path, err)
}

func (d Destination) mustBeFolder() bool {
	return d.Path != "" && os.IsPathSeparator(d.Path[len(d.Path)-1])
}

func (d Destination) wants(name string) bool {
	return d.Requested == nil || slices.ContainsFunc(d.Requested, func(requested string) bool {
		return asksFor(requested, name) || asksFor(asOnWindows(requested), name)
	})
}

func asksFor(requested, name string) bool {
	pattern := nameOf(requested)
	return pattern == name || matches(pattern, name)
}

var windowsRoot = regexp.MustCompile(`^([A-Za-z]:|\\\\)`)

// asOnWindows reads a path as a sender on Windows does, unless a backslash in it
// may be there to quote a wildcard.
func asOnWindows(requested string) string {
	root := windowsRoot.FindString(requested)
	if root == "" && strings.ContainsAny(requested, "*?[") {
		return requested
	}
	return strings.ReplaceAll(requested[len(root):], `\`, "/")
}

// admit checks a name from the sender, and returns the one to use in its folder.
func (r *receiver) admit(name string, kind fs.FileMode, atTop bool) (string, error) {
	renamed := atTop && r.rename != ""
	resumed := atTop && kind.IsDir() && r.resumes(name)
	switch {
	case r.err != nil:
		return "", r.err
	case name == contents && atTop && kind.IsDir(), name != contents && renamed, resumed:
	case name == contents, strings.ContainsAny(name, "/\x00"), !filepath.IsLocal(name),
		isPartialName(name), systemRules.check(name, kind) != nil:
		return "", fmt.Errorf("refused the name %q, which is not a plain file name on this system", name)
	}
	switch {
	case !atTop:
		return name, nil
	case !r.dest.wants(name):
		return "", fmt.Errorf("refused %q, which was not asked for", name)
	case kind == fs.ModeSymlink, kind.IsDir() && !r.dest.Recursive:
		return "", fmt.Errorf("refused %q: a link or folder was not asked for", name)
	case resumed:
		return contents, nil
	case !renamed:
		return name, nil
	case r.dest.mustBeFolder() && !kind.IsDir():
		return "", at(r.dest.Path, errors.New("there is no such folder"))
	}
	return r.rename, nil
}
