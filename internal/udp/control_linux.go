package udp

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	cmsgSegment      = cmsgKind{unix.IPPROTO_UDP, unix.UDP_SEGMENT}
	cmsgGRO          = cmsgKind{unix.IPPROTO_UDP, unix.UDP_GRO}
	cmsgTOS          = cmsgKind{unix.IPPROTO_IP, unix.IP_TOS}
	cmsgTrafficClass = cmsgKind{unix.IPPROTO_IPV6, unix.IPV6_TCLASS}
	cmsgPacketInfo4  = cmsgKind{unix.IPPROTO_IP, unix.IP_PKTINFO}
	cmsgPacketInfo6  = cmsgKind{unix.IPPROTO_IPV6, unix.IPV6_PKTINFO}
)

const (
	packetInfo4Source = unsafe.Offsetof(unix.Inet4Pktinfo{}.Spec_dst)
	packetInfo4Dest   = unsafe.Offsetof(unix.Inet4Pktinfo{}.Addr)
	packetInfo4Index  = unsafe.Offsetof(unix.Inet4Pktinfo{}.Ifindex)
	packetInfo6Index  = unsafe.Offsetof(unix.Inet6Pktinfo{}.Ifindex)
)

func addSegmentSize(b []byte, stride int) []byte {
	b, data := addCmsg(b, cmsgSegment, 2)
	binary.NativeEndian.PutUint16(data, uint16(stride))
	return b
}

func addTOS(b []byte, tos byte, is6 bool) []byte {
	kind := cmsgTOS
	if is6 {
		kind = cmsgTrafficClass
	}
	b, data := addCmsg(b, kind, 4)
	binary.NativeEndian.PutUint32(data, uint32(tos))
	return b
}

// addSource sets the source address. With index 0, routing picks the interface.
func addSource(b []byte, src netip.Addr, index uint32) []byte {
	if src.Is4() {
		b, data := addCmsg(b, cmsgPacketInfo4, unix.SizeofInet4Pktinfo)
		*(*[4]byte)(data[packetInfo4Source:]) = src.As4()
		binary.NativeEndian.PutUint32(data[packetInfo4Index:], index)
		return b
	}
	b, data := addCmsg(b, cmsgPacketInfo6, unix.SizeofInet6Pktinfo)
	*(*[16]byte)(data) = src.As16()
	binary.NativeEndian.PutUint32(data[packetInfo6Index:], index)
	return b
}

// readControl overrides a's stride and destination with what the kernel said.
func (a *Arrival) readControl(b []byte, zones *zoneCache) {
	for {
		kind, data, rest, ok := cutCmsg(b)
		switch {
		case !ok:
			return
		case kind == cmsgGRO && len(data) >= 4: // an int, though it is sent as 16 bits
			if stride := int(int32(binary.NativeEndian.Uint32(data))); stride > 0 {
				a.Stride = min(stride, len(a.Data))
			}
		case kind == cmsgPacketInfo4 && len(data) >= unix.SizeofInet4Pktinfo:
			a.Dst = netip.AddrFrom4([4]byte(data[packetInfo4Dest:]))
		case kind == cmsgPacketInfo6 && len(data) >= unix.SizeofInet6Pktinfo:
			a.Dst = zones.attach(netip.AddrFrom16([16]byte(data)), binary.NativeEndian.Uint32(data[packetInfo6Index:]))
		case kind == cmsgTOS && len(data) >= 1: // a byte, though it is sent as an int
			a.TOS = data[0]
		case kind == cmsgTrafficClass && len(data) >= 4:
			a.TOS = byte(binary.NativeEndian.Uint32(data))
		}
		b = rest
	}
}
