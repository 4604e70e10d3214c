package hosttest

// The ports that the parts add.
const (
	InfiniBandPort = Devices + "mlx5_0/ports/1"
	RoCEPort       = Devices + "mlx5_1/ports/1"
	RxePort        = Devices + "rxe0/ports/1"
)

const roceV1, roceV2 = "IB/RoCE v1", "RoCE v2"

// InfiniBand adds mlx5_0, an active ConnectX-5 without IPoIB.
func InfiniBand(t *Tree) {
	t.Write(Devices+"mlx5_0", Files{
		"node_type": "1: CA", "node_guid": "0c42:a103:0065:1b2c", "fw_ver": "16.35.2000",
		"hca_type": "MT4119", "board_id": "MT_0000000010",
	})
	t.addPCI("mlx5_0", "mlx5_core", "0000:3b:00.0", "0")
	t.Write(InfiniBandPort, Files{
		"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "InfiniBand",
		"rate": "100 Gb/sec (4X EDR)", "lid": "0x1a", "sm_lid": "0x1",

		"counters/port_xmit_data": "1000", "counters/port_rcv_data": "2000",
		"counters/port_xmit_packets": "10", "counters/port_rcv_packets": "20",
		"counters/symbol_error": "0", "counters/link_downed": "1", "counters/port_xmit_wait": "77",
		"hw_counters/out_of_buffer": "0", "hw_counters/rx_write_requests": "5", "hw_counters/lifespan": "12",
	})
	t.SetGID(InfiniBandPort, 0, "fe80::c42:a103:65:1b2c", roceV1, "")
	for index := 1; index < 8; index++ {
		t.SetGID(InfiniBandPort, index, "fe80::", roceV1, "")
	}
}

// IPoIB adds ib0 and a partition of it to [InfiniBand].
func IPoIB(t *Tree) {
	const gid = "fe:80:00:00:00:00:00:00:0c:42:a1:03:00:65:1b:2c"
	t.AddInterface("ib0", Files{"address": "00:00:10:29:" + gid, "mtu": "2044", "ifindex": "4", "iflink": "4"}, "192.0.2.1/24")
	t.AddInterface("ceph", Files{"address": "00:00:11:4b:" + gid, "mtu": "2044", "ifindex": "7", "iflink": "4"}, "203.0.113.1/24")
}

// RoCE adds mlx5_1, a ConnectX-6 Dx in too small a slot. It has a VLAN, whose
// GIDs lie beyond a hole in the table.
func RoCE(t *Tree) {
	const iface, vlan = "enp175s0f0np0", "vlan100"
	t.Write(Devices+"mlx5_1", Files{
		"node_type": "1: CA", "node_guid": "b8ce:f603:0012:3456", "fw_ver": "22.39.1002",
		"hca_type": "MT4125", "board_id": "MT_0000000359",
	})
	t.addPCI("mlx5_1", "mlx5_core", "0000:af:00.0", "1")
	t.Write(Devices+"mlx5_1/device", Files{
		"current_link_width": "8", "max_link_speed": "16.0 GT/s PCIe", "net/" + iface + "/dev_port": "0",
	})
	t.Write(RoCEPort, Files{
		"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "Ethernet",
		"rate": "100 Gb/sec (2X HDR)", "lid": "0x0", "sm_lid": "0x0",
	})
	for index := range 255 {
		t.SetGID(RoCEPort, index, "::", "", "")
	}
	for i, version := range []string{roceV1, roceV2} {
		t.SetGID(RoCEPort, i, "fe80::bace:f6ff:fe12:3456", version, iface)
		t.SetGID(RoCEPort, 2+i, "198.51.100.1", version, iface)
		t.SetGID(RoCEPort, 200+i, "2001:db8:100::1", version, vlan)
	}
	t.AddInterface(iface, Files{"address": "b8:ce:f6:12:34:56", "mtu": "9000", "speed": "100000"},
		"198.51.100.1/24", "fe80::bace:f6ff:fe12:3456/64")
	t.AddInterface(vlan, Files{"address": "b8:ce:f6:12:34:56", "mtu": "1500"}, "2001:db8:100::1/64")
}

// IWARP adds cxgb4_0, whose second port is down.
func IWARP(t *Tree) {
	const dir = Devices + "cxgb4_0"
	t.Write(dir, Files{"node_type": "4: RNIC", "node_guid": "0007:4304:5a10:0000", "fw_ver": "1.27.5.0"})
	t.addPCI("cxgb4_0", "cxgb4", "0000:02:00.4", "-1")
	t.Write(dir, Files{
		"ports/1/state": "4: ACTIVE", "ports/1/phys_state": "5: LinkUp", "ports/1/link_layer": "Ethernet",
		"ports/1/rate": "25 Gb/sec (1X EDR)", "device/net/ens2f4/dev_port": "0",
		"ports/2/state": "1: DOWN", "ports/2/phys_state": "3: Disabled", "ports/2/link_layer": "Ethernet",
		"ports/2/rate": "2.5 Gb/sec (1X SDR)", "device/net/ens2f4d1/dev_port": "1",
	})
	t.SetGID(dir+"/ports/1", 0, "7:4304:5a10::", roceV1, "ens2f4")
	t.AddInterface("ens2f4", Files{"address": "00:07:43:04:5a:10", "mtu": "4096"}, "198.51.100.130/25")
	t.AddInterface("ens2f4d1", Files{"address": "00:07:43:04:5a:18", "mtu": "1500"})
}

// Unplugged adds mlx4_0, a ConnectX-3 with no cable, as an old kernel shows it.
func Unplugged(t *Tree) {
	const dir = Devices + "mlx4_0"
	t.Write(dir, Files{"node_type": "1: CA", "node_guid": "0002:c903:00a1:b2c0", "fw_ver": "2.42.5000", "hca_type": "MT4099"})
	t.addPCI("mlx4_0", "mlx4_core", "0000:01:00.0", "-1")
	t.Write(dir+"/device", Files{
		"current_link_speed": "8 GT/s", "max_link_speed": "8 GT/s", "current_link_width": "8", "max_link_width": "8",
	})
	t.Write(dir+"/ports/1", Files{
		"state": "1: DOWN", "phys_state": "2: Polling", "link_layer": "InfiniBand",
		"rate": "10 Gb/sec (4X)", "lid": "0x0", "sm_lid": "0x0",
		"counters/port_xmit_data": "N/A (no PMA)", "counters/symbol_error": "N/A (no PMA)",
	})
	t.SetGID(dir+"/ports/1", 0, "fe80::2:c903:a1:b2c1", roceV1, "")
}

// Rxe adds rxe0, on an interface that does not know its speed.
func Rxe(t *Tree) {
	t.Write(Devices+"rxe0", Files{"node_type": "1: CA", "node_guid": "5054:00ff:fe00:0001", "fw_ver": "", "parent": "eth0"})
	t.Write(RxePort, Files{
		"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "Ethernet", "rate": "2.5 Gb/sec (1X SDR)",
		"hw_counters/sent_pkts": "30", "hw_counters/rcvd_pkts": "40",
		"hw_counters/ack_deferred": "9", "hw_counters/rcvd_seq_err": "0",
	})
	t.SetGID(RxePort, 0, "fe80::5054:ff:fe00:1", roceV2, "eth0")
	t.SetGID(RxePort, 1, "192.0.2.9", roceV2, "eth0")
	t.AddInterface("eth0", Files{
		"address": "52:54:00:00:00:01", "mtu": "1500", "speed": "-1",
		"statistics/tx_bytes": "5000", "statistics/rx_bytes": "6000",
		"statistics/tx_packets": "50", "statistics/rx_packets": "60",
	}, "192.0.2.9/24")
}

func (t *Tree) addPCI(device, driver, address, numaNode string) {
	t.Write(Devices+device+"/device", Files{
		"uevent": "DRIVER=" + driver + "\nPCI_CLASS=20700\nPCI_SLOT_NAME=" + address, "numa_node": numaNode,
		"current_link_speed": "8.0 GT/s PCIe", "current_link_width": "16",
		"max_link_speed": "8.0 GT/s PCIe", "max_link_width": "16",
	})
}
