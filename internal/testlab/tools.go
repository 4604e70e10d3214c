package testlab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A need is a program or an absolute path, and the Debian package that provides it.
type need struct{ file, debianPackage string }

var (
	networkNeeds = []need{{"ip", "iproute2"}, {"nft", "nftables"}, {"ethtool", "ethtool"}}
	guestNeeds   = []need{
		{"qemu-system-x86_64", "qemu-system-x86"},
		{"modprobe", "kmod"},
		{"xz", "xz-utils"},
		{"/etc/libibverbs.d/rxe.driver", "ibverbs-providers"},
		{"ibv_devinfo", "ibverbs-utils"},
		{"rping", "rdmacm-utils"},
	}
	compilerNeeds = []need{
		{"gcc", "gcc"},
		{"/usr/include/infiniband/verbs.h", "libibverbs-dev"},
		{"/usr/include/rdma/rdma_cma.h", "librdmacm-dev"},
	}
	glooNeeds = []need{
		{"g++", "g++"},
		{"/usr/include/infiniband/verbs.h", "libibverbs-dev"},
		{"/usr/include/gloo/context.h", "libgloo-dev"},
	}
)

// debianPackages names the source of programs that only some tests run.
var debianPackages = map[string]string{
	"ib_atomic_bw": "perftest",
	"ib_read_bw":   "perftest",
	"ib_read_lat":  "perftest",
	"ib_send_bw":   "perftest",
	"ib_send_lat":  "perftest",
	"ib_write_bw":  "perftest",
	"ib_write_lat": "perftest",
	"ibstat":       "infiniband-diags",
	"ibstatus":     "infiniband-diags",
	"tshark":       "tshark",
	"ucx_perftest": "ucx-utils",
}

func require(needs ...need) error {
	var missing []string
	for _, n := range needs {
		if !n.met() {
			missing = append(missing, n.debianPackage)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing packages: run apt-get install %s", strings.Join(missing, " "))
	}
	return nil
}

func (n need) met() bool {
	if filepath.IsAbs(n.file) {
		_, err := os.Stat(n.file)
		return err == nil
	}
	_, err := exec.LookPath(n.file)
	return err == nil
}

// requireProgram looks on the real machine, whose /usr every lab machine shares.
func requireProgram(name string) error {
	if pkg, ok := debianPackages[name]; ok {
		return require(need{name, pkg})
	}
	return nil
}

// output runs cmd on the real machine.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return stdout, nil
}

// writeFiles writes each text, by its name, into dir.
func writeFiles(dir string, mode os.FileMode, texts map[string]string) error {
	for name, text := range texts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), mode); err != nil {
			return err
		}
	}
	return nil
}
