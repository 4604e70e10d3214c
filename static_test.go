package verbena_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestNoverbsBuildIsStatic(t *testing.T) {
	program := filepath.Join(t.TempDir(), "verbena")
	build := exec.Command("go", "build", "-buildvcs=false", "-tags", "noverbs", "-o", program, "./cmd/verbena")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("the program has a %v segment", segment.Type)
		}
	}
}
