package peer

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// judgeContact says why there was no session.
func (v *verdicts) judgeContact() {
	c, port := v.contact, v.remote.Port()
	start := []string{fmt.Sprintf("On %s:", v.name), "$ verbena serve"}
	if v.key != nil {
		start[1] += " --key-file FILE"
	}
	if port != verbena.DefaultPort {
		start[1] += fmt.Sprintf(" --listen :%d", port)
	}
	connected := v.trip != nil && (!v.trip.failed() || v.trip.stalled())
	switch {
	case v.lookUpErr != nil:
		v.found.Add(finding.Fail, code.NoSuchHost, v.name, fmt.Sprintf("The name gives no address: %v.", v.lookUpErr),
			"Check its spelling, or use an IP address.")
	case v.routeErr != nil:
		v.found.Add(finding.Fail, code.NoRoute, v.name, fmt.Sprintf("This machine has no route to it: %v.", v.routeErr),
			"Bring up an interface with an address in its subnet, or add a route. See what there is:",
			v.here.listAddresses(), "$ verbena doctor")
	case c.unreachable():
		v.judgeUnreachable()
	case c.keyErr != nil:
		v.found.Add(finding.Fail, code.Refused, v.name, fmt.Sprintf("Something listens on TCP %d, but %v.", port, c.keyErr),
			fmt.Sprintf("Check the --key-file of 'verbena serve' on %s.", v.name))
	case c.refusal != "":
		v.addRefusal(c.refusal)
	case c.helloErr != nil:
		v.found.Add(failIf(!connected), code.WrongServer, v.name,
			fmt.Sprintf("Something listens on TCP %d, but gave no diagnosis: %v. It is another program, or an older verbena.", port, c.helloErr),
			append([]string{"Stop it, and run the same release of verbena at both ends."}, start...)...)
	case c.tcpRefused() && connected && errors.Is(c.knockErr, udp.ErrRefused):
		v.found.Add(finding.Warn, code.NoServer, v.name, fmt.Sprintf("RDMA is answered, but TCP and UDP %d are refused, so the server is another "+
			"program, such as rping. The path was not examined.", port), start...)
	case connected:
		v.judgeTCP()
		if v.wants(direct) {
			v.addBlockedUnseen(port, finding.Warn)
		}
	case c.tcpRefused():
		v.found.Add(finding.Fail, code.NoServer, v.name, fmt.Sprintf("The machine is up, and refuses TCP %d. Nothing listens there, "+
			"unless a firewall rejects packets in the same words.", port), start...)
	case errors.Is(c.knockErr, udp.ErrRefused):
		v.found.Add(finding.Fail, code.NoServer, v.name, fmt.Sprintf("The machine is up, and refuses UDP %d. Nothing listens there, "+
			"unless a firewall rejects packets in the same words.", port), start...)
		v.judgeTCP()
	default:
		v.judgeSilence()
	}
}

func (v *verdicts) addRefusal(reason string) {
	v.found.Add(finding.Fail, code.Refused, v.name, fmt.Sprintf("The server is there, and says: %s.", reason),
		fmt.Sprintf("Check the flags of 'verbena serve' on %s.", v.name))
}

func (c contact) tcpRefused() bool {
	const windowsRefused = syscall.Errno(10061) // WSAECONNREFUSED
	return errors.Is(c.tcpErr, syscall.ECONNREFUSED) || errors.Is(c.tcpErr, windowsRefused)
}

func (v *verdicts) judgeUnreachable() {
	evidence := fmt.Sprintf("A router says that %v cannot be reached, or the router itself does not answer.", v.remote.Addr())
	if v.here.Neighbour {
		evidence = fmt.Sprintf("Nobody on the link of %s answers for %v.", v.here.Interface, v.remote.Addr())
	}
	v.found.Add(finding.Fail, code.NoRoute, v.name, evidence,
		"Check the address, that the machine is on, and the cable and VLAN. With two cards on one cable, "+
			"both ports must be InfiniBand or both Ethernet. On each machine:", "$ verbena doctor")
}

// judgeSilence is for a server that could not be reached in any way.
func (v *verdicts) judgeSilence() {
	c, port := v.contact, v.remote.Port()
	ports := []firewall.Port{firewall.TCP(port), firewall.UDP(port), firewall.RoCE}
	subject := fmt.Sprintf("TCP and UDP %d to %s", port, v.name)
	if v.key != nil { // its session needs TCP, so UDP was not dialed
		ports, subject = ports[:1], fmt.Sprintf("TCP %d to %s", port, v.name)
	}
	switch {
	case errors.Is(c.knockErr, udp.ErrBlocked):
		v.found.Add(finding.Fail, code.Firewall, subject, "This machine's own firewall does not let the packets out.", v.near().letOut(ports...)...)
	case errors.Is(c.knockErr, udp.ErrProhibited):
		v.found.Add(finding.Fail, code.Firewall, subject, "A firewall there or on the way rejects the packets as prohibited.", v.far().letIn(ports...)...)
	case c.alive:
		v.found.Add(finding.Fail, code.Firewall, subject, "The machine is up, since it refuses a closed port, but these ports are silent.", v.far().letIn(ports...)...)
	case v.here.Neighbour:
		v.found.Add(finding.Fail, code.Firewall, subject, fmt.Sprintf("The machine is on the link of %s, since its hardware address is known, "+
			"but no port answers. A firewall drops the packets, unless the machine went down within the last minute.", v.here.Interface), v.far().letIn(ports...)...)
	default:
		v.found.Add(finding.Fail, code.NoAnswer, v.name, fmt.Sprintf("Nothing at all comes back from %v, which is behind a router or a tunnel. "+
			"It is down, has no route back to %v, or is behind a firewall that drops everything.", v.remote.Addr(), v.local),
			append([]string{"Check that it is up, and can reach this machine."}, v.far().letIn(ports...)...)...)
	}
}
