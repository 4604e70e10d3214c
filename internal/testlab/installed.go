package testlab

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Installed runs make install, once, and returns the path of its verbena command.
func (l *Lab) Installed(t testing.TB) string {
	t.Helper()
	check(t, require(compilerNeeds...))
	check(t, require(need{"make", "make"}))
	return l.buildOnce(t, "verbena", []string{"make install"}, func(out string) error {
		prefix := filepath.Dir(out)
		cmd := exec.Command("make", "-j2", "install", "PREFIX="+prefix, "BIN="+filepath.Join(prefix, "build"))
		// Git refuses to describe another user's clone to root, and the flags of an outer make are not ours.
		if err := l.runInModule(cmd, "GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=false", "MAKEFLAGS="); err != nil {
			return err
		}
		return os.Symlink("bin/verbena", out)
	})
}

// Prefix returns the folder in which [Lab.Installed] has put bin, include and lib.
func (l *Lab) Prefix(t testing.TB) string {
	t.Helper()
	return filepath.Dir(l.Installed(t))
}

// UnderRun returns a command that runs a program under "verbena run", without privileges.
func (l *Lab) UnderRun(t testing.TB, program string, args ...string) Command {
	t.Helper()
	check(t, requireProgram(program))
	return Cmd(l.Installed(t), append([]string{"run", "--", program}, args...)...).AsNobody()
}
