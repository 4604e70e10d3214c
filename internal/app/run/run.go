// Package run starts a program with Verbena's stand-ins for libibverbs and librdmacm.
package run

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// engine is the library that the stand-ins load when a program first uses them.
const engine = "libverbena-engine.so"

// Folders returns where the libraries of the command at executable may be, best
// first: where make builds them, where make install puts them, and the system's.
func Folders(executable string) []string {
	bin := filepath.Dir(executable)
	return slices.Compact([]string{
		filepath.Join(bin, "lib", "verbena"), filepath.Join(bin, "..", "lib", "verbena"),
		"/usr/local/lib/verbena", "/usr/lib/verbena",
	})
}

// Libraries are the stand-ins, in one folder.
type Libraries struct {
	folder string
	files  []string
}

// Find returns the libraries in the first of folders that has them.
func Find(folders []string) (Libraries, error) {
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(folder, engine)); err != nil {
			continue
		}
		// The loader splits its variables at these or expands them, and has no quoting.
		if strings.ContainsAny(folder, " :;$") {
			return Libraries{}, fmt.Errorf("the dynamic loader cannot use %q, whose path has a space, colon, "+
				"semicolon or dollar sign; install elsewhere with 'make install PREFIX=DIR'", folder)
		}
		entries, err := os.ReadDir(folder)
		if err != nil {
			return Libraries{}, err
		}
		found := Libraries{folder: folder}
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), ".so.1") {
				found.files = append(found.files, filepath.Join(folder, entry.Name()))
			}
		}
		if slices.Contains(found.files, filepath.Join(folder, "libibverbs.so.1")) {
			return found, nil
		}
	}
	return Libraries{}, fmt.Errorf("cannot find Verbena's libraries in %s; run 'make install PREFIX=DIR' in Verbena's "+
		"source, which needs gcc, libibverbs-dev and librdmacm-dev", strings.Join(folders, ", "))
}

// Environ returns env with the loader's variables set. Both are needed: the search
// path loses to a program's own RPATH, and the preload to dlopen("libibverbs.so").
func (l Libraries) Environ(env []string) []string {
	env, path := cut(env, "LD_LIBRARY_PATH")
	env, preload := cut(env, "LD_PRELOAD")
	// A sanitizer's runtime insists on being preloaded first.
	return append(env, "LD_LIBRARY_PATH="+join(l.folder, path), "LD_PRELOAD="+join(preload, join(l.files...)))
}

// cut returns env without the variable called name, and its value.
func cut(env []string, name string) (rest []string, value string) {
	for _, pair := range env {
		if v, ok := strings.CutPrefix(pair, name+"="); ok {
			value = v
		} else {
			rest = append(rest, pair)
		}
	}
	return rest, value
}

// join leaves out empty parts, which in a search path would mean the current folder.
func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), ":")
}

// Exec replaces this process with the command, whose signals and exit status
// therefore need no passing on. It returns only if that fails.
func (l Libraries) Exec(command, env []string) error {
	path, err := exec.LookPath(command[0])
	if err == nil || errors.Is(err, exec.ErrDot) { // the user's PATH means what it does to a shell
		err = syscall.Exec(path, command, l.Environ(env))
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	return fmt.Errorf("cannot run %s: %w", command[0], err)
}
