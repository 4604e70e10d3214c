package netdev

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

// Machine has the files that this machine's kernel keeps for each network interface.
var Machine = os.DirFS("/sys/class/net")

// A Rate is a link's speed in InfiniBand's terms, which are all that verbs has.
type Rate struct {
	Width, Speed uint8 // as active_width and active_speed in struct ibv_port_attr

	mbps  int
	lanes string
}

// String is the port's file "rate" in sysfs.
func (r Rate) String() string { return fmt.Sprintf("%g Gb/sec (%s)", float64(r.mbps)/1000, r.lanes) }

// The codes of Linux's enum ib_port_width and enum ib_port_speed.
const (
	width1X, width4X, width8X, width2X = 1, 2, 4, 16
	sdr, ddr, qdr, edr, hdr, ndr       = 1, 2, 4, 32, 64, 128
)

// rates has Ethernet's speeds from the lowest that verbs can express.
var rates = []Rate{
	{width1X, sdr, 2500, "1X SDR"},
	{width1X, ddr, 5000, "1X DDR"},
	{width1X, qdr, 10_000, "1X QDR"},
	{width4X, ddr, 20_000, "4X DDR"},
	{width1X, edr, 25_000, "1X EDR"},
	{width4X, qdr, 40_000, "4X QDR"},
	{width2X, edr, 50_000, "2X EDR"},
	{width4X, edr, 100_000, "4X EDR"},
	{width4X, hdr, 200_000, "4X HDR"},
	{width4X, ndr, 400_000, "4X NDR"},
	{width8X, ndr, 800_000, "8X NDR"},
}

// Rate returns the interface's speed, rounded up as by Linux's ib_get_width_and_speed.
// One that tells none, as loopback and virtio do, gets the 10 Gb/s that veth and tun claim.
func (d *Device) Rate(machine fs.FS) Rate {
	mbps, _ := strconv.Atoi(d.interfaceAttribute(machine, "speed"))
	if mbps <= 0 {
		mbps = 10_000
	}
	for _, r := range rates {
		if r.mbps >= mbps {
			return r
		}
	}
	return rates[len(rates)-1]
}

// interfaceAttribute returns a file of the interface, or "". The index tells it from a
// namesake, since /sys shows the network namespace of whoever mounted it.
func (d *Device) interfaceAttribute(machine fs.FS, file string) string {
	read := func(file string) string {
		text, _ := fs.ReadFile(machine, path.Join(d.Interface, file))
		return strings.TrimSpace(string(text))
	}
	if read("ifindex") != strconv.Itoa(d.Index) {
		return ""
	}
	return read(file)
}
