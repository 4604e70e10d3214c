package explain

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
)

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
func (e *Evidence) wireBytes() int {
	padded := (e.Size + 3) &^ 3
	switch e.Op {
	case "write":
		padded += writeHeader
	case "read":
		padded += readHeader * min(e.packets(), 2)
	case "atomic":
		padded = atomicHeader
	}
	return padded + e.packets()*e.packetOverhead()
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
	limit := e.linkGbps() * e.directions() * float64(e.Size) / float64(e.wireBytes())
	const clockError = 1.02
	if e.Gbps > limit*clockError { // a virtual machine's card may claim any rate
		return 0
	}
	return limit
}
