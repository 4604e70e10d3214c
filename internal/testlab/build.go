package testlab

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Build builds a Go command, once, and returns a path that every machine and user can run.
// The package is relative to the module's root, as in "./cmd/verbena". Flags go to go build;
// cgo is off unless one of them is -race.
func (l *Lab) Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	args := slices.Concat(flags, []string{pkg})
	return l.buildOnce(t, programName(pkg), args, func(out string) error {
		return l.goBuild(out, "build", args...)
	})
}

// BuildTest is like [Lab.Build] for a package's test binary.
func (l *Lab) BuildTest(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	args := slices.Concat([]string{"-c"}, flags, []string{pkg})
	return l.buildOnce(t, programName(pkg)+".test", args, func(out string) error {
		return l.goBuild(out, "test", args...)
	})
}

// BuildC is like [Lab.Build] for a C file, which is relative to the test's own folder and is linked
// with libibverbs and librdmacm. Flags go to gcc.
func (l *Lab) BuildC(t testing.TB, file string, flags ...string) string {
	t.Helper()
	check(t, require(compilerNeeds...))
	args := slices.Concat([]string{"-O2", "-g", "-Wall", file}, flags, []string{"-lrdmacm", "-libverbs"})
	return l.buildOnce(t, strings.TrimSuffix(filepath.Base(file), ".c"), args, func(out string) error {
		_, err := output(exec.Command("gcc", append(args, "-o", out)...))
		return err
	})
}

// BuildGloo is like [Lab.Build] for the all-reduce that the tests and the benchmarks share.
func (l *Lab) BuildGloo(t testing.TB) string {
	t.Helper()
	check(t, require(glooNeeds...))
	args := []string{"-O2", "-Wall", "interop/testdata/gloo.cc", "-lgloo", "-pthread"}
	return l.buildOnce(t, "gloo", args, func(out string) error {
		return l.runInModule(exec.Command("g++", append(args, "-o", out)...))
	})
}

func programName(pkg string) string {
	if pkg == "." {
		return "verbena"
	}
	return filepath.Base(pkg)
}

func (l *Lab) buildOnce(t testing.TB, name string, args []string, build func(out string) error) string {
	t.Helper()
	l.ensureStarted(t)
	key := l.Checkout + strings.Join(args, "\x00")
	l.mu.Lock()
	if l.builds[key] == nil {
		l.builds[key] = new(memo[string])
	}
	program := l.builds[key]
	l.mu.Unlock()

	path, err := program.get(func() (string, error) {
		// A folder for each build lets variants of a program keep its name.
		dir, err := os.MkdirTemp(l.binDir(), "")
		if err != nil {
			return "", err
		}
		out := filepath.Join(dir, name)
		if err := build(out); err != nil {
			return "", err
		}
		if err := os.Chmod(dir, 0o755); err != nil {
			return "", err
		}
		return out, os.Chmod(out, 0o755)
	})
	check(t, err)
	return path
}

func (l *Lab) goBuild(out, verb string, args ...string) error {
	cgo := "CGO_ENABLED=0"
	if slices.Contains(args, "-race") {
		cgo = "CGO_ENABLED=1"
	}
	// Git refuses to describe another user's clone to root.
	cmd := exec.Command("go", append([]string{verb, "-buildvcs=false", "-o", out}, args...)...)
	return l.runInModule(cmd, cgo)
}

// runInModule runs cmd in the module's root on the real machine, with env added to its environment.
func (l *Lab) runInModule(cmd *exec.Cmd, env ...string) error {
	goMod, err := output(exec.Command("go", "env", "GOMOD"))
	if err != nil {
		return err
	}
	cmd.Dir = cmp.Or(l.Checkout, filepath.Dir(strings.TrimSpace(string(goMod))))
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return nil
}
