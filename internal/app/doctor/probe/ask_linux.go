package probe

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/app/firewall"
	"github.com/verbena-rdma/verbena/internal/host"
)

// Ask probes this machine. The firewall needs root, and the kernel's log mostly does.
func Ask(ctx context.Context, q Questions) Results {
	r := Results{Nodes: make(map[string]Access), Priorities: make(map[string]Priorities), SourceRules: sourceRules()}
	for _, node := range q.Nodes {
		r.Nodes[node] = tryNode(host.NodeFolder + node)
	}
	for _, iface := range q.Priorities {
		if priorities, err := askPriorities(iface); err == nil {
			r.Priorities[iface] = priorities
		}
	}
	if len(q.Packets) > 0 && os.Geteuid() == 0 {
		r.Firewall = askFirewall(ctx, q.Packets)
	}
	if q.Interfaces {
		r.Interfaces = addressedInterfaces()
	}
	if q.KernelLog {
		r.KernelLog = startFailures()
	}
	return r
}

// tryNode opens it as libibverbs does, whose own error may be a misleading ENOENT.
func tryNode(path string) Access {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.EACCES):
		return Denied
	case errors.Is(err, unix.EPERM):
		return Forbidden
	case err != nil:
		return Access(err.Error())
	}
	_ = unix.Close(fd)
	return Opened
}

func sourceRules() []netip.Prefix {
	rules, err := netlink.RuleList(netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) { // a kernel built without rules
		return nil
	}
	sources := []netip.Prefix{}
	for _, rule := range rules {
		if source, err := netip.ParsePrefix(rule.Src.String()); err == nil {
			sources = append(sources, source)
		}
	}
	return sources
}

func askFirewall(ctx context.Context, packets []firewall.Packet) []firewall.Filtering {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	rules, err := firewall.Read(func(args ...string) (string, error) {
		listing, err := exec.CommandContext(ctx, "nft", args...).Output()
		return string(listing), err
	})
	if err != nil {
		return nil
	}
	var all []firewall.Filtering
	for _, packet := range packets {
		all = append(all, rules.Filter(packet))
	}
	return all
}

func startFailures() []string {
	const mostLines = 16
	log := make([]byte, 4<<20)
	n, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	if err != nil {
		return nil
	}
	var lines []string
	for line := range strings.Lines(string(log[:n])) {
		isCard := strings.Contains(line, "mlx4_core ") || strings.Contains(line, "mlx5_core ")
		if len(lines) < mostLines && (isCard && strings.Contains(line, "fail") || strings.Contains(line, "ib_register_peer_memory_client")) {
			_, message, _ := strings.Cut(line, "] ") // after the time
			lines = append(lines, strings.TrimSpace(message))
		}
	}
	return lines
}
