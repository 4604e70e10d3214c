package wire

import "net/netip"

const (
	ipv4Size = 20
	ipv6Size = 40
	udpSize  = 8

	protocolUDP = 17
	hopLimit    = 64
)

// A Form is a way of computing the ICRC. The packets are otherwise the same.
type Form uint8

const (
	// RoCE is the standard: the ICRC covers addresses, ports and the IPv4 ID.
	RoCE Form = iota
	// Direct masks those too, so it survives NAT and needs no control of the ID.
	Direct
)

// A Flow is one direction between two sockets.
type Flow struct {
	Src, Dst netip.AddrPort
	// MaxSegments is the most packets in one train.
	MaxSegments int
	// TrafficClass is the IP header's DSCP and ECN, which the ICRC does not cover.
	TrafficClass uint8
	// Interface, unless zero, is the index of the one that the packets must leave by.
	Interface int

	seed    uint32 // CRC of the masked IP and UDP headers, without lengths and ID
	lengths *lengthTable
	hasID   bool
}

// NewFlow returns the flow from src to dst, which are of one family.
func NewFlow(form Form, src, dst netip.AddrPort, maxSegments int) Flow {
	f := Flow{Src: src, Dst: dst, MaxSegments: maxSegments, lengths: &lengthTerms6}
	if dst.Addr().Is4() {
		f.lengths, f.hasID = &lengthTerms4, form == RoCE
	}
	var id uint16
	if form == Direct {
		src, id = allOnes(dst.Addr().Is4()), 0xffff
		dst = src
	}
	f.seed = maskedHeaderCRC(src, dst, 0, id)
	return f
}

// HasID reports whether the flow's ICRC covers the IPv4 ID.
func (f *Flow) HasID() bool { return f.hasID }

func allOnes(ipv4 bool) netip.AddrPort {
	ones := [16]byte{}
	for i := range ones {
		ones[i] = 0xff
	}
	if ipv4 {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(ones[:4])), 0xffff)
	}
	return netip.AddrPortFrom(netip.AddrFrom16(ones), 0xffff)
}

// IsMTU reports whether n is an RDMA MTU.
func IsMTU(n int) bool { return n >= MinMTU && n <= MaxMTU && n&(n-1) == 0 }

// FitMTU returns the largest RDMA MTU whose packets fit in an IP MTU, or 0.
func FitMTU(ipMTU int, dst netip.Addr) int {
	room := ipMTU - udpSize - Overhead - ipv6Size
	if dst.Is4() {
		room += ipv6Size - ipv4Size
	}
	for mtu := MaxMTU; mtu >= MinMTU; mtu /= 2 {
		if mtu <= room {
			return mtu
		}
	}
	return 0
}

// putIPHeaders writes the IP and UDP headers for a payload of n bytes into the
// zeroed b, leaving out the checksums, and returns their size.
func putIPHeaders(b []byte, src, dst netip.AddrPort, n int, id uint16) int {
	const dontFragment = 0x40
	ipSize := ipv6Size
	from, to := src.Addr().As16(), dst.Addr().As16()
	if dst.Addr().Is4() {
		ipSize = ipv4Size
		b[0], b[6], b[8], b[9] = 0x45, dontFragment, hopLimit, protocolUDP
		be.PutUint16(b[2:], uint16(ipv4Size+udpSize+n))
		be.PutUint16(b[4:], id)
		copy(b[12:], from[12:])
		copy(b[16:], to[12:])
	} else {
		b[0], b[6], b[7] = 0x60, protocolUDP, hopLimit
		be.PutUint16(b[4:], uint16(udpSize+n))
		copy(b[8:], from[:])
		copy(b[24:], to[:])
	}
	be.PutUint16(b[ipSize:], src.Port())
	be.PutUint16(b[ipSize+2:], dst.Port())
	be.PutUint16(b[ipSize+4:], uint16(udpSize+n))
	return ipSize + udpSize
}

// AppendIP appends the IP packet that carries payload on f, for a capture. A
// UDP socket does not show its headers, so the hop limit is nominal.
func (f *Flow) AppendIP(b, payload []byte, id uint16) []byte {
	var headers [ipv6Size + udpSize]byte
	size := putIPHeaders(headers[:], f.Src, f.Dst, len(payload), id)
	ip, udp := headers[:size-udpSize], headers[size-udpSize:size]
	addresses := ip[8:]
	if len(ip) == ipv4Size {
		addresses = ip[12:]
	}
	f.finishIP(ip)
	sum := checksum(uint32(protocolUDP+udpSize+len(payload)), addresses, udp, payload)
	if sum == 0 {
		sum = 0xffff // zero would mean "none"
	}
	be.PutUint16(udp[6:], sum)
	return append(append(b, headers[:size]...), payload...)
}

// finishIP gives an IP header its traffic class, and its checksum if it has one.
func (f *Flow) finishIP(ip []byte) {
	if len(ip) == ipv4Size {
		ip[1] = f.TrafficClass
		be.PutUint16(ip[10:], checksum(0, ip))
	} else {
		be.PutUint16(ip, 6<<12|uint16(f.TrafficClass)<<4)
	}
}

// GRHSize is the room for the network header at the start of a datagram's receive buffer.
const GRHSize = ipv6Size

// GRH returns the network header of p, which came on f: an IPv6 header, or zeros and
// then an IPv4 header. As in AppendIP, some fields are nominal.
func (f *Flow) GRH(p *Packet) (grh [GRHSize]byte) {
	var headers [ipv6Size + udpSize]byte
	size := putIPHeaders(headers[:], f.Src, f.Dst, p.headerSize()+len(p.Payload)+p.padding()+icrcSize, 0)
	ip := headers[:size-udpSize]
	f.finishIP(ip) // libibverbs tells the versions apart by the checksum
	copy(grh[GRHSize-len(ip):], ip)
	return grh
}

// checksum is RFC 1071's. Only the last part may have an odd length.
func checksum(sum uint32, parts ...[]byte) uint16 {
	for _, part := range parts {
		for i, b := range part {
			sum += uint32(b) << (8 * (1 - i%2))
		}
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
