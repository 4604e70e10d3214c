package wire

// isMessage looks at a datagram for the management queue pair without decoding it.
func isMessage(p *Packet, kind Kind) bool {
	return len(p.Payload) == madSize && Kind(be.Uint16(p.Payload[16:])) == kind
}

// IsREP reports whether p, a datagram for the management queue pair, is a REP.
func IsREP(p *Packet) bool { return isMessage(p, REP) }

// IsDREPTo reports whether p, a datagram for the management queue pair, answers the
// DREQ of that transaction.
func IsDREPTo(p *Packet, transaction uint64) bool {
	return isMessage(p, DREP) && be.Uint64(p.Payload[8:]) == transaction
}
