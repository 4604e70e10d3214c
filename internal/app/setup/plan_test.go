//go:build linux

package setup_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/setup"
	"github.com/verbena-rdma/verbena/internal/app/setup/setuptest"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

type words = map[string]string

// A planCase changes a machine, and says what the plan or its error must and must not ("!") hold.
type planCase struct {
	files, answers words
	programs       string // "-name" uninstalls
	recipe         setup.Recipe
	want           []string
}

func checkPlans(t *testing.T, machine func(*testing.T) *setuptest.Machine, recipe setup.Recipe, cases map[string]planCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := machine(t)
			for name, text := range c.files {
				m.Write(name, text)
			}
			for prefix, text := range c.answers {
				m.Answers[prefix] = text
			}
			m.Programs = append(m.Programs, strings.Fields(c.programs)...)
			has := m.Has
			m.Has = func(program string) bool { return has(program) && !has("-"+program) }
			if c.recipe == nil {
				c.recipe = recipe
			}
			if p, err := setup.NewPlan(m.Machine, c.recipe); err != nil {
				wantText(t, "error: "+err.Error(), c.want...)
			} else {
				wantText(t, describe(p), c.want...)
			}
		})
	}
}

func says(parts ...string) []string { return parts }

func TestRxe(t *testing.T) {
	checkPlans(t, plainMachine, cable, map[string]planCase{
		"named":         {recipe: setup.Rxe{Interface: "eth1", Device: "soft-1"}, want: says("rdma link add soft-1 type rxe netdev eth1", "has no IP address")},
		"existing link": {files: words{hosttest.Devices + "mine/parent": "eth1"}, want: says("ExecStart=rdma link add mine ", "!\nrdma link add")},
		"name in use":   {files: words{hosttest.Devices + "rxe0/parent": "eth0"}, recipe: setup.Rxe{Interface: "eth1", Device: "rxe0"}, want: says("error: there is already a device")},
		"no interface":  {recipe: setup.Rxe{Interface: "eth9"}, want: says("error: ", "it has eth0, eth1")},
		"VLAN":          {files: words{"sys/class/net/eth1/uevent": "DEVTYPE=vlan\n"}, want: says("error: eth1 is a VLAN")},
		"bridge port":   {files: words{"sys/class/net/eth1/master": "vmbr0"}, want: says("error: ", "verbena setup rxe vmbr0")},
		"huge MTU":      {recipe: setup.Rxe{Interface: "eth1", Link: link("", 20000)}, want: says("error: ", "at most 9978")},
		"same subnet":   {recipe: setup.Rxe{Interface: "eth1", Link: link("192.168.1.9/24", 0)}, want: says("error: eth0 is on that subnet")},
		"built in":      {files: words{"lib/modules/6.12.0/modules.builtin": "kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko\n"}, want: says("!modprobe rdma_rxe", "modprobe rdma_ucm")},
		"Debian":        {programs: "-rdma", want: says("sudo apt install iproute2\n")},
		"Rocky":         {programs: "-rdma", files: words{"etc/os-release": `ID="rocky"` + "\n" + `ID_LIKE="rhel centos fedora"`}, want: says("sudo dnf install iproute\n")},
	})
}

func TestMissingModuleOnUbuntu(t *testing.T) {
	m := setuptest.New(t)
	m.Write("etc/os-release", "ID=ubuntu\nID_LIKE=debian\n")
	m.Before = failing("modprobe --show-depends rdma_rxe")
	before := m.Snapshot()
	_, err := tryApply(t, m, cable)
	wantError(t, err, "install linux-modules-extra-6.12.0 first")
	wantSnapshot(t, m, "after the refusal", before)
}

func TestSoft(t *testing.T) {
	const chain = `{"nftables": [{"chain": {"family": "inet", "table": "t", "name": "input", "type": "filter", "hook": "input", "policy": "accept"}}`
	const rule = `, {"rule": {"family": "inet", "table": "t", "chain": `
	checkPlans(t, plainMachine, setup.Soft{}, map[string]planCase{
		"never lowers": {files: words{"proc/sys/net/core/rmem_max": "8000000"}, want: says("rmem_max = 8000000", "!> /proc/sys/net/core/rmem_max", "echo 4194304 > /proc/sys/net/core/wmem_max")},
		"overruled":    {files: words{"etc/sysctl.conf": "net.core.rmem_max=2500000\r\n"}, want: says("/etc/sysctl.conf lowers net.core.rmem_max")},
		"dormant table": {
			programs: "nft", want: says("!nft"),
			answers: words{
				"nft --terse --json": chain + rule + `"input", "expr": [{"drop": null}]}}, {"table": {"family": "inet", "name": "t", "flags": "t"}}]}`,
				"nft --terse list":   "table inet t {\n\tflags dormant\n}\n",
			},
		},
		"open chain": {programs: "nft", answers: words{"nft": chain + "]}"}, want: says("!nft")},
		"chain that jumps to a reject": {
			programs: "nft", want: says("nft insert rule inet t input tcp dport 7174 accept"),
			answers: words{"nft": chain + rule + `"input", "expr": [{"jump": {"target": "end"}}]}}` + rule + `"end", "expr": [{"reject": null}]}}]}`},
		},
		"ufw denies": {
			programs: "ufw", files: words{"etc/ufw/ufw.conf": "ENABLED=yes\n"}, answers: words{"ufw show added": "ufw deny 4791/udp\n"},
			want: says("'deny 4791/udp', which stays", "!ufw allow 4791", "ufw allow 7174/udp"),
		},
		"firewalld's range": {
			programs: "firewall-cmd", answers: words{"firewall-cmd --get-default-zone": "home\n", "firewall-cmd --zone": "1025-65535/udp\n"},
			want: says("!/udp", "firewall-cmd --zone home --permanent --add-port 7174/tcp"),
		},
		"iptables": {programs: "iptables", answers: words{"iptables": "-P INPUT DROP\n"}, want: says("sudo iptables -I INPUT -p udp -m udp --dport 4791 -j ACCEPT")},
		"Proxmox":  {files: words{"etc/pve/firewall/cluster.fw": "[OPTIONS]\nenable: 1\n"}, want: says("IN ACCEPT -p udp -dport 4791")},
	})
}

func TestRoCE(t *testing.T) {
	checkPlans(t, roceMachine, setup.NewRoCE(roceInterface), map[string]planCase{
		"lossless": {want: says("echo 106 > /sys/kernel/config/rdma_cm/mlx5_1/ports/1/default_roce_tos",
			"dscp-prio 26:0\ndcb app add dev enp175s0f0np0 dscp-prio 26:3", "prio-pfc 3:on", "!6:off", "echo 1 > /sys/class/net/enp175s0f0np0/ecn/roce_np/enable/3")},
		"lossy":       {recipe: setup.RoCE{Interface: roceInterface, DSCP: 24, Priority: 4}, want: says("echo 98 >", "dscp-prio 24:4", "!:on", "ROCE_CC_PRIO_MASK")},
		"no configfs": {files: words{"proc/mounts": ""}, want: says("configfs is not mounted", "!default_roce_tos")},
		"bridge port": {
			files: words{hosttest.Interfaces + roceInterface + "/master": "vmbr0"}, want: says("error: ", "a port of vmbr0, which holds the address"),
			recipe: setup.RoCE{Interface: roceInterface, Link: link("", 9000)},
		},
		"no device":   {recipe: setup.NewRoCE("eth1"), want: says("error: ", "verbena setup rxe eth1")},
		"rxe instead": {recipe: setup.Rxe{Interface: roceInterface}, want: says("error: ", "verbena setup roce "+roceInterface)},
	})
}

func TestAnotherPriorityReplacesTheFirst(t *testing.T) {
	m, recipe := roceMachine(t), setup.NewRoCE(roceInterface)
	apply(t, m, recipe)
	recipe.Priority = 4
	apply(t, m, recipe)
	wantText(t, m.Read(hosttest.Interfaces+roceInterface+"/pfc"), "3:off 4:on 5:off 6:on")
}

func TestInfiniBand(t *testing.T) {
	const port, start = hosttest.InfiniBandPort, "systemctl start verbena-opensm-0x0c42a10300651b2c.service"
	mtu := func(mtu int) setup.Recipe { return setup.InfiniBand{Link: link("", mtu)} }
	checkPlans(t, infiniBandMachine, setup.InfiniBand{}, map[string]planCase{
		"no manager":          {want: says("opensm --guid 0x0c42a10300651b2c ", start, "!ib0/mode")},
		"managed":             {files: words{port + "/state": "4: ACTIVE", port + "/sm_lid": "0x1"}, want: says("has a subnet manager", "!opensm")},
		"manager is away":     {files: words{port + "/sm_lid": "0x1"}, want: says("at LID 1", "!opensm")},
		"own manager stopped": {files: words{port + "/state": "4: ACTIVE", port + "/sm_lid": "0x1a", port + "/cap_mask": "0xa651e848"}, want: says(start)},
		"own manager runs":    {files: words{port + "/state": "4: ACTIVE", port + "/sm_lid": "0x1a", port + "/cap_mask": "0xa651e84a"}, want: says("!opensm")},
		"no cable":            {files: words{port + "/state": "1: DOWN", port + "/phys_state": "2: Polling"}, want: says("Connect the cable", "!opensm")},
		"virtual function":    {files: words{hosttest.Devices + "mlx5_0/device/physfn/x": ""}, want: says("virtual function", "!opensm")},
		"not installed":       {programs: "-opensm", want: says("sudo apt install opensm", "PORTS=NONE")},
		"Debian's unit": {
			files: words{"etc/default/opensm": "PORTS=ALL\n", "etc/systemd/system/network-online.target.wants/opensm.service": ""},
			want:  says("systemctl start opensm@0x0c42a10300651b2c.service", "!verbena-opensm"),
		},
		"connected":         {recipe: mtu(65520), want: says("echo connected > /sys/class/net/ib0/mode")},
		"connected, less":   {recipe: setup.InfiniBand{Mode: setup.Connected, Link: link("", 2044)}, want: says("ib0/mode\nip link set dev ib0 mtu 2044")},
		"ifupdown2's 1500":  {recipe: setup.InfiniBand{Link: link("10.0.0.1/24", 0)}, programs: "ifup", files: words{"etc/network/interfaces": ""}, want: says("|     mtu 2044")},
		"large datagrams":   {recipe: mtu(4092), want: says("mtu=5", "!connected")},
		"no connected mode": {recipe: mtu(65520), files: words{"sys/class/net/ib0/address": "00:00:10:29:fe:80:00:00:00:00:00:00:0c:42:a1:03:00:65:1b:2c"}, want: says("error: ", "no connected mode")},
		"in Ethernet mode":  {files: words{port + "/link_layer": "Ethernet"}, want: says("error: ", "port-mode ib")},
		"no such port":      {recipe: setup.InfiniBand{Device: "mlx5_0:2"}, want: says("error: ", `no RDMA port "mlx5_0:2"`)},
	})
}

func TestItsOwnManagerOutlivesASecondRun(t *testing.T) {
	m := infiniBandMachine(t)
	apply(t, m, setup.InfiniBand{})
	m.Write(hosttest.InfiniBandPort+"/state", "4: ACTIVE\n")
	m.Write(hosttest.InfiniBandPort+"/sm_lid", "0x1\n")
	m.Remove("run/verbena-opensm-0x0c42a10300651b2c.service")
	wantText(t, describe(plan(t, m, setup.InfiniBand{})), "systemctl start verbena-opensm")
}

func TestIPoIBNeedsASecondRunIfItsModuleIsNotLoaded(t *testing.T) {
	_, err := tryApply(t, setuptest.New(t, hosttest.InfiniBand), setup.InfiniBand{Link: link("10.0.0.1/24", 0)})
	wantError(t, err, "not finished", "run it again")
}

func TestPortMode(t *testing.T) {
	const uevent = hosttest.Devices + "mlx5_0/device/uevent"
	secondPort := words{uevent: "DRIVER=mlx5_core\nPCI_SLOT_NAME=0000:3b:00.1\n"}
	checkPlans(t, infiniBandMachine, setup.PortMode{Layer: host.LinkEthernet}, map[string]planCase{
		"first port":      {want: says("mstconfig -d 0000:3b:00.0 -y set 'LINK_TYPE_P1=2'", "reboot")},
		"second port":     {files: words{uevent: secondPort[uevent], "firmware/0000:3b:00.0/LINK_TYPE_P2": "1"}, want: says("LINK_TYPE_P2=2", "!P1")},
		"already set":     {files: words{"firmware/0000:3b:00.0/LINK_TYPE_P1": "2"}, want: says("reboot", "!mstconfig")},
		"automatic":       {files: words{"firmware/0000:3b:00.0/LINK_TYPE_P1": "3"}, recipe: setup.PortMode{Layer: host.LinkInfiniBand}, want: says("LINK_TYPE_P1=1")},
		"not VPI":         {files: secondPort, want: says("error: ", "InfiniBand only")},
		"no mstflint":     {programs: "-mstconfig", want: says("sudo apt install mstflint")},
		"default's route": {answers: words{"ip -json -6 route show default": `[{"dev": "ib0"}]`}, want: says("ib0, which carries the default route")},
	})
}

func TestNetworkManagers(t *testing.T) {
	const interfaces, netplan = "etc/network/interfaces", "etc/netplan/50.yaml"
	const property = "nmcli --escape no --get-values "
	checkPlans(t, plainMachine, cable, map[string]planCase{
		"none": {want: says("ExecStart=ip address replace 10.0.0.1/24 dev eth1")},
		"ifupdown, sourced": {
			programs: "ifup", files: words{interfaces: "\ufeffsource-directory interfaces.d\r\n", interfaces + ".d/lan": "auto eth0 \\\r\n eth1\r\nsource ../interfaces\n"},
			want: says("iface eth1 inet static", "!auto eth1", "!add to"),
		},
		"ifupdown has the address": {programs: "ifup", files: words{interfaces: "iface eth1 inet static\n\taddress 10.0.0.1\n"}, want: says("inet manual", "!| address")},
		"ifupdown has another MTU": {programs: "ifup", files: words{interfaces: "iface eth1 inet manual\n\tmtu 1400\n"}, want: says("error: ", "the MTU 1400")},
		"netplan, new":             {programs: "netplan ifup", files: words{netplan: "network: {version: 2}", interfaces: ""}, want: says("99-verbena-eth1.yaml, for root only", "optional: true")},
		"netplan, defined":         {programs: "netplan", files: words{netplan: "\ufeffnetwork:\r\n  ethernets:\r\n    eth1:\r\n      dhcp4: yes\r\n"}, want: says("eth1:", "!optional")},
		"netplan, by pattern":      {programs: "netplan", files: words{netplan: `network: {ethernets: {all: {match: {name: "e*"}}}}`}, want: says("verbena-link-eth1.service", "!99-verbena")},
		"netplan, Wi-Fi":           {programs: "netplan", files: words{netplan: "network: {wifis: {eth1: {dhcp4: true}}}"}, want: says("error: ", "not under ethernets")},
		"netplan, veth":            {programs: "netplan", files: words{netplan: "network: {virtual-ethernets: {eth1: {peer: x}}}"}, want: says("error: ", "not under ethernets")},
		"netplan, broken":          {programs: "netplan", files: words{netplan: "network: ["}, want: says("error: ", "50.yaml")},
		"waiting for DHCP": {
			programs: "nmcli", answers: words{"nmcli": "eth1:connecting (getting IP configuration):1234\n"},
			want: says("verbena-eth1.nmconnection, for root only", "address1=10.0.0.1/24"),
		},
		"waiting for DHCP, and only an MTU": {
			programs: "nmcli", answers: words{"nmcli": "eth1:connecting (getting IP configuration):1234\n"},
			recipe: setup.Rxe{Interface: "eth1", Link: link("", 9000)}, want: says("error: ", "add --address"),
		},
		"an address given by hand": {
			programs: "nmcli", answers: words{"nmcli": "eth1:connected (externally):1234\n"},
			files: words{"sys/class/net/eth1/addresses": "10.7.0.1/24"}, want: says("error: eth1 has 10.7.0.1/24"),
		},
		"a static profile whose far end is off": {
			programs: "nmcli", want: says("nmcli connection modify uuid 1234 +ipv4.addresses 10.0.0.1/24", "!nmconnection"),
			answers: words{
				"nmcli --get-values DEVICE": "eth1:unavailable:\n", "nmcli --get-values UUID": "5678\n1234\n", property: "\n",
				property + "connection.interface-name connection show uuid 1234": "eth1\n",
				property + "connection.autoconnect":                              "yes\n", property + "ipv4.method": "manual\n",
			},
		},
		"unmanaged": {programs: "nmcli", answers: words{"nmcli": "eth1:unmanaged:\n"}, want: says("!nmcli", "verbena-link-eth1.service")},
	})
}

func TestLifelines(t *testing.T) {
	const defaults, sockets = "ip -json -4 route show default", "ss -Htn"
	checkPlans(t, plainMachine, cable, map[string]planCase{
		"another interface": {want: says("!carries")},
		"no edit":           {recipe: setup.Rxe{Interface: "eth0"}, want: says("!carries", "rdma link add")},
		"one of two paths":  {answers: words{defaults: `[{"nexthops": [{"dev": "eth0"}, {"dev": "eth1"}]}]`}, want: says("eth1, which carries the default route")},
		"below a VLAN": {
			files:   words{"sys/class/net/eth1/upper_eth1.7": "", "sys/class/net/eth1.7/upper_br0": ""},
			answers: words{defaults: `[{"dev": "br0"}]`}, want: says("eth1, which carries the default route through br0"),
		},
		"ssh's way back": {
			answers: words{sockets: "0 0 [::ffff:192.168.1.5]:22 [::ffff:10.1.1.1]:5000\n", "ip -json route get 10.1.1.1": `[{"dev": "eth1"}]`},
			want:    says("eth1, which carries an ssh connection from 10.1.1.1"),
		},
	})
}

func TestRiskStopsApplyAndUndo(t *testing.T) {
	m := setuptest.New(t)
	apply(t, m, cable)
	before := m.Snapshot()
	m.SSHConnections = []string{"10.0.0.2 50000 10.0.0.1 2222"}
	_, err := tryApply(t, m, setup.Rxe{Interface: "eth1", Link: link("", 4200)})
	wantError(t, err, "add --yes")
	options := setup.Options{Console: new(setuptest.Console)}
	wantError(t, setup.Undo(t.Context(), m.Machine, setup.Scope{}, options), "add --yes")
	wantSnapshot(t, m, "after the refusals", before)

	options.AcceptRisk = true
	if err := setup.Undo(t.Context(), m.Machine, setup.Scope{}, options); err != nil || m.Exists(setup.RecordPath) {
		t.Errorf("with the risk accepted, undo gives %v", err)
	}
}

func TestWithoutRoot(t *testing.T) {
	m := setuptest.New(t)
	m.Privileged, m.Programs, m.Before = false, append(m.Programs, "nft"), failing("nft")
	wantText(t, describe(plan(t, m, cable)), "leaves out the firewall", "rdma link add")
	_, err := tryApply(t, m, cable)
	wantError(t, err, "sudo")
}

func TestInvalidOptionsReachNoCommand(t *testing.T) {
	recipes := []setup.Recipe{
		setup.RoCE{Interface: "eth1", DSCP: 64},
		setup.RoCE{Interface: "eth1", Priority: -1},
		setup.Rxe{Interface: "eth1", Link: link("", 576)},
		setup.InfiniBand{Device: "mlx5_0:x"},
		setup.InfiniBand{Mode: setup.Datagram, Link: link("", 9000)},
	}
	for _, name := range []string{"a b", "a\nb", "eth1\n", "a;b", "$(a)", "${1}", "%i", "../a", "-a", "a*", `a"`, "é", strings.Repeat("a", 64)} {
		recipes = append(recipes, setup.Rxe{Interface: name}, setup.Rxe{Interface: "eth1", Device: name}, setup.NewRoCE(name))
	}
	for _, address := range strings.Fields("10.0.0.0/24 10.0.0.255/24 127.0.0.2/8 224.0.0.1/24 10.0.0.1/0 ::/64 ::ffff:10.0.0.1/120") {
		recipes = append(recipes, setup.Rxe{Interface: "eth1", Link: link(address, 0)})
	}
	m := setuptest.New(t)
	m.Before = func(command string) error { t.Errorf("ran %q", command); return nil }
	for _, recipe := range recipes {
		if _, err := tryApply(t, m, recipe); !errors.Is(err, setup.ErrInvalid) {
			t.Errorf("%+v: got %v, want ErrInvalid", recipe, err)
		}
	}
}

func TestSuggest(t *testing.T) {
	for want, m := range map[setup.Recipe]*setuptest.Machine{
		setup.Soft{}:                         setuptest.New(t, hosttest.Rxe),
		setup.NewRoCE(roceInterface):         setuptest.New(t, hosttest.Unplugged, hosttest.RoCE),
		setup.InfiniBand{Device: "mlx5_0:1"}: setuptest.New(t, hosttest.InfiniBand),
	} {
		if got, _, err := setup.Suggest(m.Machine); got != want {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	}
}
