package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/bench/explain"
	"github.com/verbena-rdma/verbena/internal/app/distro"
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/host"
)

const softWorks = "Verbena's soft provider works now, with no hardware and no root."

var tryIt = []string{"Run 'verbena serve' on another machine, and here:", "$ verbena bench HOST"}

// silentCards are those that should have an RDMA device, and have none.
func (e *exam) silentCards() []host.Function {
	working := make(map[string]bool) // by slot: a bonded card has one device for both functions
	for _, card := range e.Cards {
		working[card.Slot()] = working[card.Slot()] || card.RDMA != host.Absent
	}
	for _, adapter := range e.Adapters {
		if adapter.Function != nil {
			working[adapter.Function.Slot()] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(e.Cards), func(card host.Function) bool {
		isSwitch := strings.HasPrefix(card.Driver, "mlxsw")
		return working[card.Slot()] || card.PassedThrough() || card.Virtual || isSwitch
	})
}

func checkCards(e *exam) {
	if e.Err != nil {
		e.report(finding.Unknown, code.NoDevice, machine, "Could not "+e.Err.Error()+".",
			"With --root, name a folder or an archive that has sys at its top.")
		return
	}
	severity := failUnless(e.anyPort(port.onCard))
	for _, card := range e.silentCards() {
		family := "mlx5"
		// ConnectX-3 and 3 Pro end at 0x1010, and older chips have numbers from 0x6340.
		if card.Driver == "mlx4_core" || card.ID > 0 && card.ID <= 0x1010 || card.ID>>12 == 6 {
			family = "mlx4"
		}
		address := word(card.Address, "ADDRESS")
		switch {
		case card.Driver == "" && e.Kernel.Modules[family+"_core"].Loaded == host.Present:
			e.report(severity, code.NoDevice, card.Address,
				fmt.Sprintf("The driver %s_core is loaded but did not take this card, most often because its firmware is too old.%s",
					family, e.logged(card.Address)),
				"See why, and update the firmware (package mstflint):", "$ sudo dmesg | grep "+address, "$ sudo mstflint -d "+address+" query")
		case e.Kernel.Modules[family+"_ib"].Loaded == host.Present && card.Driver != "":
			e.report(severity, code.NoDevice, card.Address,
				"The card has its drivers but no RDMA device. RoCE may be switched off, or its firmware too old."+e.logged(card.Address),
				"$ sudo devlink dev param set pci/"+address+" name enable_roce value true cmode driverinit",
				"$ sudo devlink dev reload pci/"+address, "That takes its interfaces down for a moment.")
		default:
			e.report(severity, code.NoDevice, card.Address,
				fmt.Sprintf("This Mellanox card has no RDMA device. It needs the module %s_ib, and firmware that the module accepts.", family),
				e.installModule(family+"_ib"), "$ sudo modprobe "+family+"_ib")
		}
	}
	if len(e.Adapters) == 0 && slices.ContainsFunc(e.Cards, func(card host.Function) bool { return card.RDMA == host.Present }) {
		e.report(finding.Warn, code.NoDeviceAccess, machine, "The machine has an RDMA card, but its devices are in another network namespace.",
			"Use the host's network (docker run --network host), or move a device here, on the host:", "$ sudo rdma dev set DEVICE netns NAME")
	}
}

// logged quotes the kernel's first complaint about something.
func (e *exam) logged(about string) string {
	for _, line := range e.probes.KernelLog {
		if about != "" && strings.Contains(line, about) {
			return fmt.Sprintf(" The kernel said: %q.", line)
		}
	}
	return ""
}

// installModule is the step that brings a module, if it is known to be missing.
func (e *exam) installModule(name string) string {
	switch extra := distro.Lineage(e.Kernel.Lineage).ExtraModules(word(e.Kernel.Release, "$(uname -r)")); {
	case e.Kernel.Modules[name].Installed != host.Absent:
		return ""
	case extra != "":
		return "$ sudo apt install " + extra
	}
	return fmt.Sprintf("Boot a kernel that has the module %s, such as the distribution's standard one.", name)
}

// describeMachine says what works, and without hardware what the next step up is.
func describeMachine(e *exam) {
	for _, p := range e.ports {
		if p.active() {
			e.report(finding.Info, code.PortActive, p, describePort(p))
		}
	}
	if len(e.Adapters) > 0 || e.Err != nil {
		return
	}
	if len(e.incidental) > 0 || slices.ContainsFunc(e.findings, func(f finding.Finding) bool { return f.Code == code.NoDevice || f.Code == code.NoDeviceAccess }) {
		e.report(finding.Info, code.SoftOnly, machine, softWorks, tryIt...)
		return
	}
	iface := e.Routing.Default
	if iface == "" && len(e.Routing.Subnets) > 0 { // as on a cable between two machines
		iface = e.Routing.Subnets[0].Interface
	}
	addRxe := setup("rxe", word(iface, "INTERFACE"))
	const rxeGives = "The kernel's Soft-RoCE would let other RDMA programs, such as rping and NVMe over RDMA, run too"
	steps := slices.Clone(tryIt)
	switch rxe := e.Kernel.Modules["rdma_rxe"]; {
	case rxe.Loaded == host.Present:
		e.report(finding.Warn, code.RxeNoLink, "rdma_rxe", "The module is loaded but has no link, as after a reboot. So there is no RDMA device, "+
			"and the module may be holding UDP 4791, without which the soft provider reaches only Verbena and iWARP devices.",
			"Add a link that lasts:", addRxe, "Or unload the module:", "$ sudo modprobe -r rdma_rxe")
	case rxe.Installed == host.Absent:
		e.report(finding.Info, code.RxeModule, "rdma_rxe",
			fmt.Sprintf("%s, but kernel %s has no such module installed.", rxeGives, e.Kernel.Release), e.installModule("rdma_rxe"), addRxe)
	default:
		steps = append(steps, rxeGives+":", addRxe)
	}
	e.report(finding.Info, code.SoftOnly, machine, "There is no RDMA hardware, and nothing is wrong with that. "+softWorks,
		append(steps, "For more speed with less CPU, the step up is two ConnectX cards and a cable.")...)
}

func describePort(p port) string {
	text := cmp.Or(string(p.Protocol), "RDMA")
	if p.adapter.IsRxe() {
		text = "Soft-RoCE"
	}
	if p.Gbps > 0 {
		text += fmt.Sprintf(" at %g Gb/s", p.Gbps)
	}
	if p.Lanes != "" {
		text += " (" + p.Lanes + ")"
	}
	if p.MTU > 0 {
		text += fmt.Sprintf(", with an RDMA MTU of %d", p.MTU)
	}
	return text + "."
}

// usesSoft reports whether Verbena would run on its own engine here.
func (e *exam) usesSoft() bool { return len(e.Adapters) == 0 && e.Err == nil }

func checkSocketBuffers(e *exam) {
	if limit := e.Kernel.SocketBuffer; e.usesSoft() && limit > 0 && limit < explain.WantedBuffer {
		e.report(finding.Info, code.SocketBuffer, "net.core.rmem_max",
			fmt.Sprintf("Socket buffers are limited to %s, and the soft provider's wires on UDP ask for %v. "+
				"They work, but will not fill a fast link. The iwarp wire, which two Verbena ends take by default, is not affected.",
				size.Bytes(limit).Rounded(), size.Bytes(explain.WantedBuffer)),
			fmt.Sprintf("$ sudo sysctl -w net.core.rmem_max=%d net.core.wmem_max=%[1]d", explain.WantedBuffer),
			"To keep that after a reboot:", setup("soft"))
	}
}
