// Package firewall knows the ports that Verbena needs, how each system's firewall is
// told to let them in, and what a ruleset of nftables does with them.
package firewall

import (
	"fmt"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/host"
)

// A Port is one that a firewall must pass, or a range.
type Port struct {
	Protocol string `json:"protocol"` // "udp" or "tcp"
	Number   uint16 `json:"port"`
	Last     uint16 `json:"-"` // of a range
}

// 'verbena cp' takes the first free port of this range for its data.
const (
	FirstCopyPort = 7175
	LastCopyPort  = 7184
)

// The ports of RoCE v2, of 'verbena serve' and of 'verbena cp'. The iwarp wire uses those of TCP.
var (
	RoCE     = UDP(host.RoCEPort)
	ServeUDP = UDP(verbena.DefaultPort)
	ServeTCP = TCP(verbena.DefaultPort)
	Copy     = Port{"udp", FirstCopyPort, LastCopyPort}
	CopyTCP  = Port{"tcp", FirstCopyPort, LastCopyPort}
)

// Usual are the ports that 'verbena setup soft' opens.
var Usual = []Port{ServeUDP, ServeTCP, RoCE}

// UDP returns one UDP port.
func UDP(number uint16) Port { return Port{Protocol: "udp", Number: number} }

// TCP returns one TCP port.
func TCP(number uint16) Port { return Port{Protocol: "tcp", Number: number} }

func (p Port) String() string { return strings.ToUpper(p.Protocol) + " " + p.numbers("-") }

// Slashed is the port as firewalld writes it: 7174/udp.
func (p Port) Slashed() string { return p.numbers("-") + "/" + p.Protocol }

func (p Port) numbers(to string) string {
	if p.Last == 0 {
		return fmt.Sprint(p.Number)
	}
	return fmt.Sprint(p.Number, to, p.Last)
}

// List names ports for a sentence.
func List(ports ...Port) string {
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = p.String()
	}
	return strings.Join(names, ", ")
}
