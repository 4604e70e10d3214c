package explain

import "cmp"

// Bytes that a link carries beside the payload.
const (
	ethernetFraming = 8 + 14 + 4 + 12 // preamble, header, FCS, gap
	ipv4Header      = 20
	ipv6Header      = 40
	udpHeader       = 8
	infiniBandLink  = 8 + 2  // LRH, VCRC
	transport       = 12 + 4 // BTH, ICRC

	writeHeader  = 16 // RETH, in the first packet
	readHeader   = 4  // AETH, in the first and the last response
	atomicHeader = 28 // AtomicETH, which holds the payload

	tcpHeader      = 20 + 12 // with timestamps
	mpaFraming     = 2 + 4   // length, CRC
	taggedHeader   = 14      // DDP and RDMAP, of a write or a read's response
	untaggedHeader = 18
	atomicRequest  = 52        // RFC 7306
	largestFrame   = 1<<16 - 1 // MPA's length has 16 bits
)

// linkMTU is the smaller of the interfaces' MTUs, or Ethernet's usual one if neither is known.
func (e *Evidence) linkMTU() int {
	const usual, least = 1500, 576 // the server's figure came over the network
	a, b := e.Client.InterfaceMTU, e.Server.InterfaceMTU
	return max(cmp.Or(min(a, b), max(a, b), usual), least)
}

// segments is how many full TCP segments a message fills on iwarp. Messages share segments.
func (e *Evidence) segments() float64 {
	payload, header, ipHeader := (e.Size+3)&^3, taggedHeader, ipv4Header
	switch e.Op {
	case "send":
		header = untaggedHeader
	case "atomic":
		payload, header = atomicRequest, untaggedHeader
	}
	if e.IPv6 {
		ipHeader = ipv6Header
	}
	frames := 1 + payload/(largestFrame-header)
	return float64(payload+frames*(header+mpaFraming)) / float64(e.linkMTU()-ipHeader-tcpHeader)
}

func (e *Evidence) packets() int { return (e.Size + e.MTU - 1) / e.MTU }

func (p Path) packetOverhead() int {
	switch {
	case p.InfiniBand:
		return infiniBandLink + transport
	case p.IPv6:
		return ethernetFraming + ipv6Header + udpHeader + transport
	}
	return ethernetFraming + ipv4Header + udpHeader + transport
}

// wireBytes is what a message takes of the link in the direction of its payload.
func (e *Evidence) wireBytes() float64 {
	if e.IWARP {
		return e.segments() * float64(e.linkMTU()+ethernetFraming)
	}
	padded := (e.Size + 3) &^ 3
	switch e.Op {
	case "write":
		padded += writeHeader
	case "read":
		padded += readHeader * min(e.packets(), 2)
	case "atomic":
		padded = atomicHeader
	}
	return float64(padded + e.packets()*e.packetOverhead())
}

// linkGbps is the slower of the links whose rates are known, or 0.
func (e *Evidence) linkGbps() float64 {
	a, b := e.Client.LinkGbps, e.Server.LinkGbps
	switch {
	case e.Loopback:
		return 0
	case a == 0 || b == 0:
		return max(a, b)
	}
	return min(a, b)
}

// limitGbps is the most payload that the link can carry, or 0 if that is unknown.
func (e *Evidence) limitGbps() float64 {
	limit := e.linkGbps() * e.directions() * float64(e.Size) / e.wireBytes()
	const clockError = 1.02
	if e.Gbps > limit*clockError { // a virtual machine's card may claim any rate
		return 0
	}
	return limit
}
