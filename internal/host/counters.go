package host

import (
	"math"
	"regexp"
	"strconv"
)

// Counters are one port's totals at one moment.
type Counters struct {
	Device string
	Port   int
	State  State

	Bytes, Packets Traffic
	// Errors are by file name, and hold only those that could be read.
	Errors map[string]Counter
}

// Traffic is a count in each direction.
type Traffic struct {
	Sent, Received Counter
	// Interface is set if the port has no such counters, as with rxe's bytes, and
	// these are that interface's. They then include what is not RDMA.
	Interface string
}

// A Counter only grows, unless it is reset.
type Counter struct {
	Value uint64
	Known bool
	// Saturated means that it has reached its largest value. InfiniBand's counters
	// stop there until they are reset.
	Saturated bool
}

// counterBits are the widths of InfiniBand's PortCounters. Most cards have
// 64 bits for traffic, and then hardly ever show exactly the 32-bit limit.
var counterBits = map[string]int{
	"symbol_error": 16, "link_error_recovery": 8, "link_downed": 8, "port_rcv_errors": 16,
	"port_rcv_remote_physical_errors": 16, "port_rcv_switch_relay_errors": 16, "port_xmit_discards": 16,
	"port_xmit_constraint_errors": 8, "port_rcv_constraint_errors": 8, "local_link_integrity_errors": 4,
	"excessive_buffer_overrun_errors": 4, "VL15_dropped": 16,
	"port_xmit_data": 32, "port_rcv_data": 32, "port_xmit_packets": 32, "port_rcv_packets": 32,
}

// errorName matches counters of faults and of lost packets. Each driver has its
// own names, so a list would miss most. (rxe's ack_deferred is not one.)
var errorName = regexp.MustCompile(
	`(^|_)err|Err|(?i:discard|drop|retrans|exceed)|out_of_|^dup(licate)?_req|^link_downed$|naks_rcvd$`)

// Counters returns the counters of every port, with an error as for [Machine.Devices].
func (m Machine) Counters() ([]Counters, error) {
	root := m.root()
	network := newNetwork(root, nil)
	var all []Counters
	err := eachDevice(root, func(name string, dir folder) {
		for _, number := range dir.sub("ports").numbers() {
			all = append(all, readCounters(name, portFolder{dir, number}, network))
		}
	})
	return all, err
}

func readCounters(device string, at portFolder, network *network) Counters {
	standard, vendor := at.dir().sub("counters"), at.dir().sub("hw_counters")
	c := Counters{Device: device, Port: at.number, State: at.state(), Errors: make(map[string]Counter)}
	switch {
	case standard.has("port_xmit_data"):
		c.Bytes.Sent = wordsToBytes(readStandardCounter(standard, "port_xmit_data"))
		c.Bytes.Received = wordsToBytes(readStandardCounter(standard, "port_rcv_data"))
		c.Packets.Sent = readStandardCounter(standard, "port_xmit_packets")
		c.Packets.Received = readStandardCounter(standard, "port_rcv_packets")
	case vendor.has("tx_bytes"): // Broadcom and EFA
		c.Bytes, c.Packets = readTraffic(vendor, "tx_bytes", "rx_bytes"), readTraffic(vendor, "tx_pkts", "rx_pkts")
	case at.linkLayer() == LinkEthernet:
		// A card's RDMA bypasses its interface's statistics; a software device's does not.
		if iface := network.ethernetInterface(at); iface != "" && readPCI(at.device.sub("device")) == nil {
			statistics := network.class.sub(iface).sub("statistics")
			c.Bytes, c.Packets = readTraffic(statistics, "tx_bytes", "rx_bytes"), readTraffic(statistics, "tx_packets", "rx_packets")
			c.Bytes.Interface, c.Packets.Interface = iface, iface
		}
		if vendor.has("sent_pkts") { // rxe
			c.Packets = readTraffic(vendor, "sent_pkts", "rcvd_pkts")
		}
	}
	c.addErrors(vendor, readCounter)
	c.addErrors(standard, readStandardCounter)
	return c
}

// addErrors chooses by name before it reads, as each read may be a firmware command.
func (c *Counters) addErrors(dir folder, read func(folder, string) Counter) {
	names, _ := dir.names()
	for _, name := range names {
		if !errorName.MatchString(name) {
			continue
		}
		if counter := read(dir, name); counter.Known {
			c.Errors[name] = counter
		}
	}
}

func readTraffic(dir folder, sent, received string) Traffic {
	return Traffic{Sent: readCounter(dir, sent), Received: readCounter(dir, received)}
}

func readCounter(dir folder, name string) Counter {
	value, err := strconv.ParseUint(dir.text(name), 10, 64)
	if err != nil {
		return Counter{}
	}
	return Counter{Value: value, Known: true, Saturated: value == math.MaxUint64}
}

func readStandardCounter(dir folder, name string) Counter {
	counter := readCounter(dir, name)
	if bits, ok := counterBits[name]; ok && counter.Value == 1<<bits-1 {
		counter.Saturated = true
	}
	return counter
}

// wordsToBytes undoes the division by four in port_xmit_data and port_rcv_data,
// which is the same for any number of lanes.
func wordsToBytes(c Counter) Counter {
	if c.Value > math.MaxUint64/4 {
		return Counter{Value: math.MaxUint64, Known: true, Saturated: true}
	}
	c.Value *= 4
	return c
}
