package testlab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// pythonWithTorch is where .ci/run puts a Python that has NumPy, PyTorch and pytest.
const pythonWithTorch = "/opt/verbena-python/bin/python3"

// Wheel runs make wheel, once, and returns the wheel's path.
func (l *Lab) Wheel(t testing.TB) string {
	t.Helper()
	bin := filepath.Join(l.Prefix(t), "build") // has the library already
	folder := l.buildOnce(t, "wheel", []string{"make wheel"}, func(out string) error {
		err := l.runInModule(exec.Command("make", "--assume-old=capi", "wheel", "BIN="+bin), "MAKEFLAGS=")
		if err != nil {
			return err
		}
		return os.Rename(filepath.Join(bin, "wheel"), out)
	})
	wheels, err := os.ReadDir(folder)
	check(t, err)
	return filepath.Join(folder, wheels[0].Name())
}

// Python installs the wheel into a new virtual environment, once, and returns its interpreter.
// That also sees NumPy, PyTorch and pytest.
func (l *Lab) Python(t testing.TB) string {
	t.Helper()
	wheel := l.Wheel(t)
	venv := l.buildOnce(t, "venv", []string{"python venv"}, func(out string) error {
		if _, err := output(exec.Command(pythonWithTorch, "-m", "venv", "--without-pip", "--system-site-packages", out)); err != nil {
			return fmt.Errorf("install Python as .ci/run does: %w", err)
		}
		_, err := output(exec.Command(filepath.Join(out, "bin/python3"), "-m", "pip", "--isolated", "install", "--no-index", "--no-cache-dir", wheel))
		return err
	})
	return filepath.Join(venv, "bin/python3")
}
