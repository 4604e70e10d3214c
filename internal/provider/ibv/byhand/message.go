// Package byhand is the exchange over TCP that connects queue pairs where the
// connection manager cannot, as on InfiniBand ports without an IP address.
// PROTOCOL.md has the format.
//
// The dialer sends a Request. The listener answers with a Reply, a Reject or a
// Mismatch, and the dialer confirms a Reply with Ready. Closing the TCP
// connection, then or at any later time, disconnects. A trial is the same up to
// the Reply, between queue pairs that no program sees: it shows whether two ports
// reach each other.
package byhand

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	// Magic starts every message, so that other protocols can share the TCP port.
	Magic = "\x89VRBHAND"
	// MaxGIDs is the most that one message carries.
	MaxGIDs = 16
	// Max24 is the highest queue pair number, and the highest PSN.
	Max24 = 1<<24 - 1

	// MaxPKeys is the most partition keys that one message carries.
	MaxPKeys = 32
	// MaxServiceLevel is the highest service level.
	MaxServiceLevel = 15

	// Version is the latest. Version 1 has no trials, choices, partitions or service levels.
	Version = 2

	headerSize  = len(Magic) + 4
	fixedSize   = 14
	addedSize   = 5 // by version 2
	gidSize     = 17
	maxPortName = 68 // a device's 63 bytes, and a port's number
	maxBody     = fixedSize + addedSize + MaxGIDs*gidSize + 2*MaxPKeys + maxPortName + provider.MaxAcceptData

	flagTrial = 1
)

// What Read can find wrong with a peer.
var (
	ErrMalformed = fmt.Errorf("%w: what answers on that TCP port is not Verbena's listener; check the port",
		provider.ErrProtocol)
	ErrVersion = fmt.Errorf("%w: the peer connects out of band in a version other than 1 to %d; upgrade this Verbena",
		provider.ErrUnsupported, Version)
)

// A Type is a kind of message.
type Type uint8

const (
	// Request has the dialer's GIDs, the best first.
	Request Type = iota + 1
	// Reply has the chosen pair of GIDs: the listener's, then the dialer's.
	Reply
	// Ready says that the dialer is connected.
	Ready
	// Reject has only the listening program's data.
	Reject
	// Mismatch has the kinds of GID that the listener could have used.
	Mismatch
)

// A Message is one step of the exchange. Each type fills in what it needs.
type Message struct {
	Version uint8
	Type    Type
	QP, PSN uint32
	LID     uint16
	MTU     int   // the largest that the sender can use
	Reads   uint8 // how many READs and atomics it can have outstanding, each way
	GIDs    []GID
	Data    []byte // the program's private data

	Trial bool
	// Choice is, in a request, which of its ports the listener is to use, counting from the
	// likeliest. In an answer it is how many of them suit the dialer's GIDs.
	Choice       uint8
	ServiceLevel uint8
	// PKeys are, in a request, the partition keys that the dialer can use, the best first. A
	// reply has the chosen pair: the listener's, then the dialer's.
	PKeys []uint16
	Port  string // the sender's, as DEV:PORT. From a peer it is untrusted text
}

var be = binary.BigEndian

// Write sends m. It is far smaller than a socket's buffer, so this does not block.
func Write(w io.Writer, m *Message) error {
	b := append([]byte(Magic), m.Version, byte(m.Type), 0, 0)
	b = be.AppendUint32(be.AppendUint32(b, m.QP), m.PSN)
	b = be.AppendUint16(be.AppendUint16(b, m.LID), uint16(m.MTU))
	b = append(b, m.Reads, byte(len(m.GIDs)))
	for _, g := range m.GIDs {
		addr := g.Addr.As16()
		b = append(append(b, byte(g.Kind)), addr[:]...)
	}
	if m.Version > 1 {
		b = m.appendAdded(b)
	}
	b = append(b, m.Data...)
	be.PutUint16(b[headerSize-2:], uint16(len(b)-headerSize))
	_, err := w.Write(b)
	return err
}

func (m *Message) appendAdded(b []byte) []byte {
	var flags byte
	if m.Trial {
		flags = flagTrial
	}
	b = append(b, flags, m.Choice, m.ServiceLevel, byte(len(m.PKeys)), byte(len(m.Port)))
	for _, key := range m.PKeys {
		b = be.AppendUint16(b, key)
	}
	return append(b, m.Port...)
}

// Read reads one valid message, and nothing beyond it.
func Read(r io.Reader) (*Message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	magic, rest := header[:len(Magic)], header[len(Magic):]
	length := int(be.Uint16(rest[2:]))
	switch {
	case string(magic) != Magic:
		return nil, ErrMalformed
	case rest[0] < 1 || rest[0] > Version:
		// Left unread, it would make Close reset the connection, and lose our answer.
		_, _ = io.CopyN(io.Discard, r, int64(length))
		return nil, ErrVersion
	case length < fixedSize || length > maxBody:
		return nil, ErrMalformed
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	m := &Message{Version: rest[0], Type: Type(rest[1])}
	if !m.parse(body) || !m.valid() {
		return nil, ErrMalformed
	}
	return m, nil
}

func (m *Message) parse(b []byte) bool {
	m.QP, m.PSN, m.LID, m.MTU, m.Reads = be.Uint32(b), be.Uint32(b[4:]), be.Uint16(b[8:]), int(be.Uint16(b[10:])), b[12]
	count, b := int(b[13]), b[fixedSize:]
	if count > MaxGIDs || len(b) < count*gidSize {
		return false
	}
	for g := range slices.Chunk(b[:count*gidSize], gidSize) {
		m.GIDs = append(m.GIDs, GID{Kind(g[0]), netip.AddrFrom16([16]byte(g[1:])).Unmap()})
	}
	m.Data = b[count*gidSize:]
	return (m.Version == 1 || m.cutAdded()) &&
		!slices.ContainsFunc(m.GIDs, func(g GID) bool { return g.Kind < InfiniBand || g.Kind > RoCEv2 })
}

// cutAdded takes the fields of version 2 from the front of Data.
func (m *Message) cutAdded() bool {
	b := m.Data
	if len(b) < addedSize {
		return false
	}
	m.Trial, m.Choice, m.ServiceLevel = b[0]&flagTrial != 0, b[1], b[2]
	keys, name, b := int(b[3]), int(b[4]), b[addedSize:]
	if keys > MaxPKeys || name > maxPortName || len(b) < 2*keys+name || m.ServiceLevel > MaxServiceLevel {
		return false
	}
	for key := range slices.Chunk(b[:2*keys], 2) {
		m.PKeys = append(m.PKeys, be.Uint16(key))
	}
	m.Port, m.Data = string(b[2*keys:][:name]), b[2*keys+name:]
	return true
}

func (m *Message) valid() bool {
	switch m.Type {
	case Request:
		return m.namesQP() && len(m.GIDs) > 0 && len(m.Data) <= provider.MaxDialData
	case Reply:
		return m.namesQP() && len(m.GIDs) == 2 && (m.Version == 1 || len(m.PKeys) == 2) && len(m.Data) <= provider.MaxAcceptData
	case Reject:
		return len(m.Data) <= provider.MaxRejectData
	case Ready, Mismatch:
		return len(m.Data) == 0
	}
	return false
}

func (m *Message) namesQP() bool {
	const firstQP = 2 // 0 and 1 are for management
	return m.QP >= firstQP && m.QP <= Max24 && m.PSN <= Max24 && wire.IsMTU(m.MTU)
}
