package iwarp

import (
	"bytes"
	"errors"
	"io"
)

// Magic is how a dialer's stream starts, for a port that other protocols share.
const Magic = "MPA ID R"

const (
	requestKey, replyKey = Magic + "eq Frame", Magic + "ep Frame"
	startupHeader        = len(requestKey) + 4 // then flags[1] revision[1] length[2]
	maxPrivateData       = 512                 // RFC 5044

	flagMarkers, flagCRC, flagRejected = 0x80, 0x40, 0x20
	flagEnhanced                       = 0x10 // RFC 6581: two read depths precede the private data
	// Verbena's flags are reserved ones, which a receiver does not check. siw returns a request's
	// flags in its reply, so only an extension shows that a listener is Verbena.
	flagVerbena, flagExtension = 0x04, 0x02

	// These share their words with the read depths.
	peerToPeer, readyWrite, readyRead, depthMask = 0x8000, 0x8000, 0x4000, 0x3fff

	extensionMagic = "VBN"
	extensionSize  = 40
)

// ErrNotMPA is the error for a stream that does not start as iWARP does.
var ErrNotMPA = errors.New("not an iWARP peer")

// A ReadyMessage is a set of the empty messages with which a dialer can say that it is ready to
// receive (RFC 6581). Without one, the listener may not send until the dialer has.
type ReadyMessage uint8

// The messages.
const (
	NoReady      ReadyMessage = 0
	ReadyByWrite ReadyMessage = 1
	ReadyByRead  ReadyMessage = 2
)

// A Startup is an MPA request or reply.
type Startup struct {
	Reply, Rejected bool
	CRC, Markers    bool // the sender wants them
	Revision        uint8

	// Enhanced says that the frame has the next three fields.
	Enhanced bool
	IRD, ORD int // the READs that the sender serves at once, and may have outstanding
	Ready    ReadyMessage

	Verbena     bool       // in a request: the dialer has Verbena's extensions
	Extension   *Extension // sent only to an end that is known to be Verbena
	PrivateData []byte
}

// An Extension is what one Verbena end adds to its startup frame:
//
//	"VBN" version[1] size[1] flags[1] padding[2] guid[8] credits[4] qp[4] token[16]
//
// A later version may make it longer.
type Extension struct {
	Hello
	Padding int    // zeros that follow the frame
	Credits uint32 // in a reply: the receives that are posted
	// In a request: the dialer's queue pair, and the token that came with the offer of this port.
	QP    uint32
	Token [16]byte
}

// Append adds the frame to b.
func (s *Startup) Append(b []byte) []byte {
	key := requestKey
	if s.Reply {
		key = replyKey
	}
	flags := flagIf(s.Markers, flagMarkers) | flagIf(s.CRC, flagCRC) | flagIf(s.Rejected, flagRejected) |
		flagIf(s.Enhanced, flagEnhanced) | flagIf(s.Verbena, flagVerbena) | flagIf(s.Extension != nil, flagExtension)
	b = append(append(b, key...), byte(flags), s.Revision, 0, 0)
	start := len(b)
	if s.Enhanced {
		b = be.AppendUint16(b, uint16(s.IRD)|uint16(flagIf(s.Ready != NoReady, peerToPeer)))
		b = be.AppendUint16(b, uint16(s.ORD)|uint16(flagIf(s.Ready&ReadyByWrite != 0, readyWrite)|flagIf(s.Ready&ReadyByRead != 0, readyRead)))
	}
	if e := s.Extension; e != nil {
		b = append(append(b, extensionMagic...), e.Version, extensionSize, byte(flagIf(e.QuickAcks, flagQuickAcks)))
		b = be.AppendUint16(b, uint16(e.Padding))
		b = append(be.AppendUint32(be.AppendUint32(be.AppendUint64(b, e.GUID), e.Credits), e.QP), e.Token[:]...)
	}
	b = append(b, s.PrivateData...)
	be.PutUint16(b[start-2:], uint16(len(b)-start))
	if s.Extension != nil {
		b = append(b, make([]byte, s.Extension.Padding)...)
	}
	return b
}

// ReadStartup reads a request or a reply, and nothing behind it.
func ReadStartup(r io.Reader, reply bool) (*Startup, error) {
	key, header := requestKey, make([]byte, startupHeader)
	if reply {
		key = replyKey
	}
	for have := 0; have < len(header); {
		n, err := io.ReadAtLeast(r, header[have:], 1)
		// Another protocol's greeting may be shorter than a header.
		if have += n; !bytes.HasPrefix([]byte(key), header[:min(have, len(key))]) {
			return nil, ErrNotMPA
		}
		if err != nil {
			return nil, err
		}
	}
	flags, revision, length := header[len(key)], header[len(key)+1], be.Uint16(header[len(key)+2:])
	if length > maxPrivateData {
		return nil, ErrNotMPA
	}
	s := &Startup{
		Reply: reply, Rejected: flags&flagRejected != 0, CRC: flags&flagCRC != 0, Markers: flags&flagMarkers != 0, Revision: revision,
		Enhanced: revision >= 2 && flags&flagEnhanced != 0 && length >= 4, Verbena: flags&flagVerbena != 0 && !reply,
		PrivateData: make([]byte, length),
	}
	if _, err := io.ReadFull(r, s.PrivateData); err != nil {
		return nil, err
	}
	if s.Enhanced {
		s.cutDepths()
	}
	if flags&flagExtension != 0 {
		s.cutExtension()
	}
	if s.Extension != nil {
		if _, err := io.CopyN(io.Discard, r, int64(s.Extension.Padding)); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Startup) cutDepths() {
	ird, ord := be.Uint16(s.PrivateData), be.Uint16(s.PrivateData[2:])
	s.IRD, s.ORD, s.PrivateData = int(ird&depthMask), int(ord&depthMask), s.PrivateData[4:]
	if ird&peerToPeer == 0 {
		return
	}
	s.Ready = ReadyMessage(flagIf(ord&readyWrite != 0, uint32(ReadyByWrite)) | flagIf(ord&readyRead != 0, uint32(ReadyByRead)))
	if s.Ready == NoReady { // it names only an empty SEND, and siw then proposes a WRITE
		s.Ready = ReadyByWrite
	}
}

func (s *Startup) cutExtension() {
	b := s.PrivateData
	if len(b) < extensionSize || string(b[:3]) != extensionMagic || b[4] < extensionSize || int(b[4]) > len(b) {
		return
	}
	s.Extension = &Extension{
		Hello:   Hello{Version: b[3], GUID: be.Uint64(b[8:]), QuickAcks: b[5]&flagQuickAcks != 0},
		Padding: int(be.Uint16(b[6:])), Credits: be.Uint32(b[16:]), QP: be.Uint32(b[20:]), Token: [16]byte(b[24:]),
	}
	s.PrivateData = b[b[4]:]
}
