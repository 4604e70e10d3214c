package wire

import (
	"math/bits"
	"net/netip"
)

// Connection messages are management datagrams (MADs) between queue pairs 1.
const (
	// ManagementQP is the queue pair that carries connection messages.
	ManagementQP   = 1
	managementQKey = 0x80010000

	madSize       = 256
	madHeaderSize = 24
	// Base version 1, the connection manager's class, its version 2, and the method Send.
	madPrefix = 0x01_07_02_03

	// The services of TCP and UDP port numbers in the RDMA IP connection manager, less the port.
	tcpServiceBase, udpServiceBase = 0x0106_0000, 0x0111_0000

	ipHeaderSize = 36 // before the program's private data in a request
)

// A Kind is a kind of connection message.
type Kind uint16

// The messages of a reliable connection's life.
const (
	REQ  Kind = 0x10 // request
	MRA  Kind = 0x11 // "received; the answer will take longer"
	REJ  Kind = 0x12 // reject
	REP  Kind = 0x13 // reply
	RTU  Kind = 0x14 // ready to use
	DREQ Kind = 0x15 // disconnect request
	DREP Kind = 0x16 // disconnect reply
)

// privateDataAt is where a program's bytes start in each kind's body. They run to its end.
var privateDataAt = map[Kind]int{
	REQ: 140 + ipHeaderSize, MRA: 10, REJ: 84, REP: 36, RTU: 8, DREQ: 12, DREP: 8,
	SIDRREQ: sidrREQDataAt, SIDRREP: sidrREPDataAt,
}

// A Reason says why a REJ was sent.
type Reason uint16

// The reasons that we send or act on (IBTA 12.6.7.2).
const (
	ReasonNoResources   Reason = 3
	ReasonTimeout       Reason = 4
	ReasonUnsupported   Reason = 5
	ReasonInvalidCommID Reason = 6
	ReasonNoService     Reason = 8
	ReasonTransport     Reason = 9
	ReasonStale         Reason = 10
	ReasonRedirect      Reason = 25
	ReasonInvalidMTU    Reason = 26
	ReasonProgram       Reason = 28
	ReasonVendorOption  Reason = 35
)

// A Subject says which message an MRA or a REJ answers.
type Subject uint8

// The subjects.
const (
	AboutREQ Subject = iota
	AboutREP
	AboutOther
)

// A Message is a connection message. Only the fields of its kind have meaning.
type Message struct {
	Kind              Kind
	TransactionID     uint64
	LocalID, RemoteID uint32 // communication IDs: the sender's and the receiver's
	PrivateData       []byte // padded with zeros on receipt

	// QP is the sender's queue pair in a REQ, REP or SIDRREP, and the receiver's in a DREQ.
	QP uint32

	// REQ and REP.
	GUID               uint64
	StartPSN           PSN   // the first that the sender expects to receive
	ResponderResources uint8 // READs and atomics that the sender can serve at once
	InitiatorDepth     uint8 // and that it may have outstanding
	RNRRetries         uint8 // for the receiver's queue pair
	Extension          Extension
	// FlowControl and SRQ describe the sender's queue pair to the receiver's program.
	FlowControl, SRQ bool

	// REQ. A SIDRREQ has ServiceID and the addresses, and a SIDRREP has ServiceID.
	ServiceID uint64
	Transport uint8 // 0 is the reliable connection
	Src       netip.AddrPort
	Dst       netip.Addr
	// These are for both queue pairs. AckTimeout is an exponent: 4.096 µs × 2^n.
	Retries, AckTimeout, TrafficClass uint8

	// MTU is the path's in a REQ, and the acceptable one in a REJ for the MTU. Zero is invalid.
	MTU int

	// REJ and MRA.
	Subject Subject
	Reason  Reason

	// SIDRREP.
	Status SIDRStatus
	QKey   uint32
}

// ServiceID returns the service that a listener on port offers.
func ServiceID(port uint16) uint64 { return tcpServiceBase + uint64(port) }

// Port returns the port that a REQ or SIDRREQ asks for, if it asks for one in its own port space.
func (m *Message) Port() (port uint16, ok bool) {
	base := uint64(tcpServiceBase)
	if m.Kind == SIDRREQ {
		base = udpServiceBase
	}
	return uint16(m.ServiceID), m.ServiceID&^0xffff == base
}

// Packet returns the datagram that carries m.
func (m *Message) Packet() Packet {
	mad := make([]byte, madSize)
	be.PutUint32(mad, madPrefix)
	be.PutUint64(mad[8:], m.TransactionID)
	be.PutUint16(mad[16:], uint16(m.Kind))
	b := mad[madHeaderSize:]
	be.PutUint32(b, m.LocalID)
	be.PutUint32(b[4:], m.RemoteID)
	copy(b[privateDataAt[m.Kind]:], m.PrivateData)
	switch m.Kind {
	case REQ:
		m.putREQ(b)
	case REP:
		m.putREP(b)
	case REJ:
		m.putREJ(b)
	case MRA:
		b[8], b[9] = byte(m.Subject)<<6, serviceTimeout<<3
	case DREQ:
		put24(b[8:], m.QP)
	case SIDRREQ:
		m.putSIDRREQ(b)
	case SIDRREP:
		m.putSIDRREP(b)
	}
	return Packet{Op: DatagramSend, DestQP: ManagementQP, SrcQP: ManagementQP, QKey: managementQKey, Payload: mad}
}

// Timeouts are exponents: 4.096 µs × 2^n.
const (
	cmTimeout      = 18 // 1.1 s between a Linux peer's retransmissions
	serviceTimeout = 21 // 8.6 s more, after an MRA
	ackDelay       = 12 // 17 ms: how late a busy process may acknowledge
)

func (m *Message) putREQ(b []byte) {
	const cmRetries, permissiveLIDs = 15, 0xffff_ffff
	be.PutUint32(b[4:], 0) // not RemoteID but a vendor ID
	be.PutUint64(b[8:], m.ServiceID)
	be.PutUint64(b[16:], m.GUID)
	m.Extension.put(b[28:], b[36:])
	put24(b[32:], m.QP)
	b[35], b[39] = m.ResponderResources, m.InitiatorDepth
	b[43] = cmTimeout<<3 | m.Transport&3<<1 | flagBit(m.FlowControl)
	put24(b[44:], m.StartPSN.n)
	b[47] = cmTimeout<<3 | m.Retries&7
	be.PutUint16(b[48:], defaultPKey)
	b[50] = mtuCode(m.MTU)<<4 | m.RNRRetries&7
	b[51] = cmRetries<<4 | flagBit(m.SRQ)<<3
	be.PutUint32(b[52:], permissiveLIDs)
	src, dst := m.Src.Addr().As16(), m.Dst.As16()
	copy(b[56:], src[:])
	copy(b[72:], dst[:])
	b[92], b[93], b[95] = m.TrafficClass, hopLimit, m.AckTimeout<<3
	m.putIPHeader(b[140:])
}

func (m *Message) putIPHeader(ip []byte) {
	src, dst := m.Src.Addr().As16(), m.Dst.As16()
	be.PutUint16(ip[2:], m.Src.Port())
	ip[1] = 6 << 4
	if m.Src.Addr().Is4() {
		ip[1] = 4 << 4
		clear(src[:12]) // unlike the GIDs, these are not mapped
		clear(dst[:12])
	}
	copy(ip[4:], src[:])
	copy(ip[20:], dst[:])
}

func (m *Message) putREP(b []byte) {
	m.Extension.put(b[8:], b[16:])
	put24(b[12:], m.QP)
	put24(b[20:], m.StartPSN.n)
	b[24], b[25] = m.ResponderResources, m.InitiatorDepth
	b[26], b[27] = ackDelay<<3|flagBit(m.FlowControl), m.RNRRetries<<5|flagBit(m.SRQ)<<4
	be.PutUint64(b[28:], m.GUID)
}

func (m *Message) putREJ(b []byte) {
	b[8] = byte(m.Subject) << 6
	be.PutUint16(b[10:], uint16(m.Reason))
	if m.Reason == ReasonInvalidMTU {
		b[9], b[12] = 1<<1, mtuCode(m.MTU)<<4
	}
}

// ParseMessage decodes the connection message in p, copying what it keeps.
func ParseMessage(p *Packet) (m Message, ok bool) {
	mad := p.Payload
	if p.Op != DatagramSend || p.DestQP != ManagementQP || p.QKey != managementQKey ||
		len(mad) != madSize || be.Uint32(mad) != madPrefix {
		return m, false
	}
	m.Kind, m.TransactionID = Kind(be.Uint16(mad[16:])), be.Uint64(mad[8:])
	at, ok := privateDataAt[m.Kind]
	if !ok {
		return m, false
	}
	b := mad[madHeaderSize:]
	m.LocalID, m.RemoteID = be.Uint32(b), be.Uint32(b[4:])
	m.PrivateData = append([]byte(nil), b[at:]...)
	switch m.Kind {
	case REQ:
		m.parseREQ(b)
	case REP:
		m.Extension, m.QP, m.StartPSN = parseExtension(b[8:], b[16:]), get24(b[12:]), PSN{get24(b[20:])}
		m.ResponderResources, m.InitiatorDepth, m.RNRRetries, m.GUID = b[24], b[25], b[27]>>5, be.Uint64(b[28:])
		m.FlowControl, m.SRQ = b[26]&1 != 0, b[27]>>4&1 != 0
	case REJ:
		m.parseREJ(b)
	case MRA:
		m.Subject = Subject(b[8] >> 6)
	case DREQ:
		m.QP = get24(b[8:])
	case SIDRREQ:
		m.parseSIDRREQ(b)
	case SIDRREP:
		m.parseSIDRREP(b)
	}
	return m, true
}

func (m *Message) parseREQ(b []byte) {
	m.RemoteID = 0
	m.ServiceID, m.GUID = be.Uint64(b[8:]), be.Uint64(b[16:])
	m.Extension, m.QP, m.StartPSN = parseExtension(b[28:], b[36:]), get24(b[32:]), PSN{get24(b[44:])}
	m.ResponderResources, m.InitiatorDepth, m.Transport = b[35], b[39], b[43]>>1&3
	m.MTU, m.RNRRetries = mtuOf(b[50]>>4), b[50]&7
	m.FlowControl, m.SRQ = b[43]&1 != 0, b[51]>>3&1 != 0
	m.Retries, m.TrafficClass, m.AckTimeout = b[47]&7, b[92], b[95]>>3
	m.Src, m.Dst = parseIPHeader(b[140:])
}

func parseIPHeader(ip []byte) (netip.AddrPort, netip.Addr) {
	src, dst := netip.AddrFrom16([16]byte(ip[4:])), netip.AddrFrom16([16]byte(ip[20:]))
	if ip[1]>>4 == 4 {
		src, dst = netip.AddrFrom4([4]byte(ip[16:])), netip.AddrFrom4([4]byte(ip[32:]))
	}
	return netip.AddrPortFrom(src, be.Uint16(ip[2:])), dst
}

func (m *Message) parseREJ(b []byte) {
	m.Subject, m.Reason = Subject(b[8]>>6), Reason(be.Uint16(b[10:]))
	if m.Reason == ReasonInvalidMTU {
		m.MTU = mtuOf(b[12] >> 4)
	}
}

// MTUs travel as codes, from 1 for 256 to 5 for 4096.
func mtuCode(mtu int) byte { return byte(bits.Len(uint(mtu / MinMTU))) }

func mtuOf(code byte) int {
	if code < 1 || code > 5 {
		return 0
	}
	return MinMTU << (code - 1)
}

func flagBit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func get24(b []byte) uint32 { return uint32(b[0])<<16 | uint32(b[1])<<8 | uint32(b[2]) }

func put24(b []byte, v uint32) { b[0], b[1], b[2] = byte(v>>16), byte(v>>8), byte(v) }

// isMessage reports whether p is a connection message of that kind, without decoding it.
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

// An Extension is what one Verbena end tells another in the handshake. It travels in two fields of
// the REQ and the REP that reliable connections do not use: the Q_Key and the EE context.
type Extension struct {
	// Version is the highest that the sender speaks, and two ends use the lower of theirs.
	Version uint8
	Window  int // bytes that may be in flight to the sender's socket; whole KiB, below 64 MiB
	// NoECN asks for packets that are not ECN-capable, since marks would go unanswered.
	NoECN bool
	// Redirectable, in a REQ, says that the dialer would rather use iWARP.
	Redirectable bool
}

const (
	extensionMagic = 'V'<<16 | 'B'<<8 | 'N'
	// The other six flags are for later versions.
	flagNoECN, flagRedirectable = 1, 2
)

// Present reports whether the sender is Verbena, of any version.
func (e Extension) Present() bool { return e.Version != 0 }

func (e Extension) put(qkey, context []byte) {
	if e.Present() {
		be.PutUint32(qkey, extensionMagic<<8|uint32(e.Version))
		context[0] = flagBit(e.NoECN)*flagNoECN | flagBit(e.Redirectable)*flagRedirectable
		be.PutUint16(context[1:], uint16(e.Window>>10))
	}
}

func parseExtension(qkey, context []byte) Extension {
	if get24(qkey) != extensionMagic || qkey[3] == 0 {
		return Extension{}
	}
	return Extension{
		Version: qkey[3], Window: int(be.Uint16(context[1:])) << 10,
		NoECN: context[0]&flagNoECN != 0, Redirectable: context[0]&flagRedirectable != 0,
	}
}
