package bench

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench/explain"
	"github.com/verbena-rdma/verbena/internal/host"
)

// describeEnd reads what this machine knows of its end of a connection.
func describeEnd(info verbena.Info) explain.End {
	iface := interfaceWith(info.LocalAddr.Addr())
	end := explain.End{Interface: iface.Name, InterfaceMTU: iface.MTU}
	if info.Provider != verbena.ProviderSoft {
		end.LinkGbps = deviceGbps(info.Device)
		return end
	}
	end.LinkGbps = host.Live().InterfaceGbps(iface.Name, iface.Index)
	if info.Wire == verbena.WireIWARP {
		end.SlowsAtLoss = tcpSlowsAtLoss()
		return end
	}
	end.OffloadOff = end.LinkGbps > 0 && host.OffloadOff(iface.Name) // a virtual link passes trains whole
	override := os.Getenv("VERBENA_UDP")
	if !strings.Contains(override, "buffer=") { // or the system's limit is not what binds
		end.Buffer = host.ReceiveBuffer(explain.WantedBuffer)
	}
	end.OffloadUnused = strings.Contains(override, "nog") || strings.Contains(override, "portable") // nogso, nogro
	end.CountsDrops = runtime.GOOS == "linux"
	return end
}

// tcpSlowsAtLoss reports whether the system's congestion control is known to be CUBIC or Reno.
func tcpSlowsAtLoss() bool {
	text, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_congestion_control")
	name := strings.TrimSpace(string(text))
	return name == "cubic" || name == "reno"
}

// interfaceWith returns the interface that has addr, or the zero value.
func interfaceWith(addr netip.Addr) net.Interface {
	ifaces, _ := net.Interfaces()
	for _, iface := range ifaces {
		addrs, _ := iface.Addrs()
		for _, a := range addrs {
			if network, ok := a.(*net.IPNet); ok && network.IP.Equal(addr.AsSlice()) {
				return iface
			}
		}
	}
	return net.Interface{}
}

// deviceGbps returns the rate of DEV[:PORT], or 0 if it may be any of several ports
// that differ. iWARP's is left out, as its packets are TCP's and not ours to count.
func deviceGbps(name string) (gbps float64) {
	name, number, _ := strings.Cut(name, ":")
	devices, _ := host.Live().Devices()
	for _, device := range devices {
		for _, port := range device.Ports {
			named := device.Name == name && (number == "" || number == strconv.Itoa(port.Number))
			// rxe makes up a rate when its interface has none.
			if !named || device.PCI == nil || port.State != host.StateActive || port.Protocol == host.ProtocolIWARP {
				continue
			}
			if gbps > 0 && gbps != port.DataGbps() {
				return 0
			}
			gbps = port.DataGbps()
		}
	}
	return gbps
}

// wireEnd follows the target in a reply, big-endian. Zeros say that nothing is known.
type wireEnd struct {
	Interface                              [16]byte
	InterfaceMTU, LinkMbps, Buffer         uint32
	OffloadOff, OffloadUnused, CountsDrops bool
	SlowsAtLoss                            bool // in what the first release pads with zeros
}

func appendEnd(reply []byte, end explain.End) ([]byte, error) {
	w := wireEnd{
		InterfaceMTU: uint32(end.InterfaceMTU), LinkMbps: uint32(end.LinkGbps * 1000), Buffer: uint32(end.Buffer),
		OffloadOff: end.OffloadOff, OffloadUnused: end.OffloadUnused, CountsDrops: end.CountsDrops, SlowsAtLoss: end.SlowsAtLoss,
	}
	copy(w.Interface[:], end.Interface)
	return binary.Append(reply, binary.BigEndian, w)
}

const endOffset = headerSize + 20 // a marshalled Remote

func parseEnd(reply []byte) explain.End {
	var w wireEnd
	_, _ = binary.Decode(reply[min(endOffset, len(reply)):], binary.BigEndian, &w) // a short reply tells nothing
	return explain.End{
		Interface: string(bytes.TrimRight(w.Interface[:], "\x00")), InterfaceMTU: int(w.InterfaceMTU),
		LinkGbps: float64(w.LinkMbps) / 1000, Buffer: int(w.Buffer),
		OffloadOff: w.OffloadOff, OffloadUnused: w.OffloadUnused, CountsDrops: w.CountsDrops, SlowsAtLoss: w.SlowsAtLoss,
	}
}
