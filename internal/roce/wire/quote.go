package wire

// ParseQuote decodes the start of a packet, as an ICMP error quotes it. That is enough for a
// whole connection message. Of any other packet it gives the opcode, queue pair and PSN.
func ParseQuote(b []byte) (p Packet, ok bool) {
	const messageSize = bthSize + dethSize + madSize + icrcSize
	switch {
	case len(b) < bthSize:
		return p, false
	case Opcode(b[0]).IsDatagram():
		ok = p.Parse(b[:min(len(b), messageSize)])
		return p, ok
	}
	return Packet{Op: Opcode(b[0]), DestQP: be.Uint32(b[4:]) & mask24, PSN: NewPSN(be.Uint32(b[8:]))}, true
}
