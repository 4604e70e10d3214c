//go:build interop

package interop

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

const defaultPort = 7174

// soft returns a verbena command that uses the soft provider, without privileges.
func soft(t *testing.T, args ...string) testlab.Command {
	t.Helper()
	return testlab.Cmd(lab.Build(t, "./cmd/verbena"), slices.Concat(args, []string{"--provider", "soft"})...).AsNobody()
}

// startServer starts a "verbena serve" command and waits until it listens.
func startServer(t *testing.T, m *testlab.Machine, serve testlab.Command) *testlab.Process {
	t.Helper()
	server := m.Start(t, serve)
	server.WaitLine(t, "listening")
	return server
}

// An ipVersion is 4 or 6.
type ipVersion int

var ipVersions = []ipVersion{4, 6}

func (v ipVersion) of(m *testlab.Machine) netip.Addr {
	if v == 6 {
		return m.IPv6
	}
	return m.IPv4
}

func wantText(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("no %q in:\n%s", part, output)
		}
	}
}
