package verbena

import "time"

// Stats are the soft provider's packet counters. On verbs they stay zero. On the iwarp wire a
// packet is a frame, and Retransmits is the kernel's count of TCP segments.
type Stats struct {
	// Of this connection.
	PacketsSent     uint64
	PacketsReceived uint64
	Retransmits     uint64 // packets sent, or asked for, a second time
	Timeouts        uint64 // times that an acknowledgement was overdue
	NotReady        uint64 // times that the peer had no receive posted (RNR NAKs)
	BytesSent       uint64 // of payloads, repeats included
	BytesReceived   uint64

	// Of its congestion control, with the names that a ConnectX gives them.
	Marked      uint64 // packets that arrived with an ECN mark: np_ecn_marked_roce_packets
	CNPsSent    uint64 // np_cnp_sent
	CNPsHandled uint64 // rp_cnp_handled
	CNPsIgnored uint64 // because DCQCN is off: rp_cnp_ignored
	RateCuts    uint64
	RateLimit   uint64 // not a count: the bits per second allowed now, with headers; 0 if unlimited

	// Of its socket, which other connections may share. All count dropped packets.
	Malformed   uint64 // not a RoCEv2 packet that we speak
	BadChecksum uint64 // wrong ICRC
	Stray       uint64 // for no connection that exists
	WrongSender uint64 // for a connection, but not from its peer
	SocketDrops uint64 // lost to a full receive buffer
	SendErrors  uint64 // refused by the operating system

	RoundTrip time.Duration // TCP's smoothed estimate, on the iwarp wire
}

// Stats returns the counters so far. It also works after the connection has ended.
func (c *Conn) Stats() Stats { return Stats(c.qp.Stats()) }
