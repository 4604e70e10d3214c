package setup

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/bench/explain"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
)

// Soft is the recipe for the soft provider: socket buffers and the firewall.
type Soft struct{}

// Name implements [Recipe].
func (Soft) Name() string { return "soft" }

func (Soft) target(Machine) (string, error) { return "", nil }

const sysctlFile = "/etc/sysctl.d/90-verbena.conf"

func (Soft) selectors(string) []string { return nil }

func (Soft) plan(p *planner) {
	var text string
	for _, name := range []string{"net.core.rmem_max", "net.core.wmem_max"} {
		limit := attributeKind.of("", "/proc/sys/"+strings.ReplaceAll(name, ".", "/"))
		size, err := strconv.Atoi(p.text(limit.Name))
		if err != nil {
			p.notef("This is a container, or a network namespace, that has no %s. Run 'verbena setup soft' on the host.", name)
			continue
		}
		// A limit that is high enough may have been set by hand, so it goes in the file too.
		size = max(size, explain.WantedBuffer)
		p.want(limit, strconv.Itoa(size), "Raise the socket buffer limit "+name)
		text += fmt.Sprintf("%s = %d\n", name, size)
		p.noteLowerLimit(name)
	}
	if text != "" {
		p.wantFile(fileKind.of("", sysctlFile), text, "Keep the limits at boot")
	}
	p.wantOpen("", firewall.Usual...)
}

// noteLowerLimit names the files that are read after setup's, and would undo it.
func (p *planner) noteLowerLimit(name string) {
	later := filter(p.glob("/etc/sysctl.d/*.conf"), func(file string) bool { return path.Base(file) > path.Base(sysctlFile) })
	for _, file := range append(later, "/etc/sysctl.conf") {
		for line := range strings.Lines(p.text(file)) {
			key, value, _ := strings.Cut(line, "=")
			if size, err := strconv.Atoi(strings.TrimSpace(value)); err == nil && strings.TrimSpace(key) == name && size < explain.WantedBuffer {
				p.notef("%s lowers %s to %d at boot. Remove that line.", file, name, size)
			}
		}
	}
}
