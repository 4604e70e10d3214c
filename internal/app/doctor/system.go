package doctor

import (
	"fmt"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
)

// describeOtherSystem is all of an examination on Windows or macOS, where Verbena has
// only the soft provider, and only the firewall can be in its way.
func describeOtherSystem(system string) []finding.Finding {
	var found finding.List
	ports := []firewall.Port{firewall.ServeUDP, firewall.RoCE, firewall.Copy, firewall.ServeTCP, firewall.CopyTCP}
	found.Add(finding.Unknown, code.Firewall, firewall.List(ports...),
		fmt.Sprintf("The firewall is not read on this system. Connecting from here needs no rule. For other machines to connect, let in "+
			"%v and %v for 'verbena serve', %v for cards and rxe, and %v and %v for 'verbena cp'. Do that only on a network that you trust.",
			firewall.ServeUDP, firewall.ServeTCP, firewall.RoCE, firewall.Copy, firewall.CopyTCP),
		append(firewall.LetIn(system, ports...), tryFirewall...)...)
	found.Add(finding.Info, code.SoftOnly, machine, softWorks+" Verbena uses RDMA cards and their drivers only on Linux. "+
		"From here, IPv4 reaches only Verbena's soft provider and iWARP devices; IPv6 also reaches cards and rxe that send UDP checksums.", tryIt...)
	return found
}
