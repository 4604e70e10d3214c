package wire

// Service ID resolution (SIDR) asks which UD queue pair serves a port. It is one request and one
// reply, laid out as in IBTA tables 119 and 120, and leaves no connection.
const (
	SIDRREQ Kind = 0x17
	SIDRREP Kind = 0x18
)

const sidrREQDataAt, sidrREPDataAt = 16 + ipHeaderSize, 96

// The bounds on a program's private data.
const (
	MaxSIDRREQData = madSize - madHeaderSize - sidrREQDataAt
	MaxSIDRREPData = madSize - madHeaderSize - sidrREPDataAt
)

// A SIDRStatus is the verdict in a SIDRREP.
type SIDRStatus uint8

// The statuses that we send (Linux's enum ib_cm_sidr_status).
const (
	SIDRSuccess SIDRStatus = iota
	SIDRNoService
	SIDRRejected
)

// DatagramServiceID is [ServiceID] in the UDP port space.
func DatagramServiceID(port uint16) uint64 { return udpServiceBase + uint64(port) }

func (m *Message) putSIDRREQ(b []byte) {
	be.PutUint32(b[4:], defaultPKey<<16)
	be.PutUint64(b[8:], m.ServiceID)
	m.putIPHeader(b[16:])
}

// parseSIDRREQ leaves Dst out, as the byte at FirstAlias is in it. The packet has that address too.
func (m *Message) parseSIDRREQ(b []byte) {
	m.RemoteID, m.ServiceID = 0, be.Uint64(b[8:])
	m.Src, _ = parseIPHeader(b[16:])
}

// putSIDRREP starts with the request's ID, as the sender has none of its own.
func (m *Message) putSIDRREP(b []byte) {
	be.PutUint32(b, m.RemoteID)
	be.PutUint32(b[4:], uint32(m.Status)<<24)
	put24(b[8:], m.QP)
	be.PutUint64(b[12:], m.ServiceID)
	be.PutUint32(b[20:], m.QKey)
}

func (m *Message) parseSIDRREP(b []byte) {
	m.LocalID, m.RemoteID, m.Status = 0, be.Uint32(b), SIDRStatus(b[4])
	m.QP, m.ServiceID, m.QKey = get24(b[8:]), be.Uint64(b[12:]), be.Uint32(b[20:])
}
