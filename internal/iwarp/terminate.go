package iwarp

import (
	"fmt"

	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A Cause is why an end sent Terminate: a layer, an error type and a code (RFC 5040).
// The values are those of iwarp.h in Linux's siw.
type Cause uint16

const (
	invalidSource    Cause = 0x0100 // RDMAP, remote protection
	cannotInvalidate Cause = 0x0109
	wrongRDMAP       Cause = 0x0205 // RDMAP, remote operation
	unexpectedOpcode Cause = 0x0206
	invalidRequest   Cause = 0x0207
	localFailure     Cause = 0x1000 // DDP, catastrophic
	invalidSink      Cause = 0x1100 // DDP, tagged buffer
	outOfBounds      Cause = 0x1101
	wrongQueue       Cause = 0x1201 // DDP, untagged buffer
	noBuffer         Cause = 0x1202
	wrongMSN         Cause = 0x1203
	wrongOffset      Cause = 0x1204
	tooLong          Cause = 0x1205
	wrongDDP         Cause = 0x1206
	// BadCRC is MPA's cause for a damaged frame.
	BadCRC Cause = 0x2002
)

var causeTexts = map[Cause]string{
	wrongRDMAP: "unknown RDMAP version", unexpectedOpcode: "unexpected opcode", invalidRequest: "invalid request",
	localFailure: "local failure", outOfBounds: "out of bounds", wrongQueue: "wrong queue number",
	noBuffer: "no receive, or one that is too short", wrongMSN: "wrong message number", wrongOffset: "wrong message offset",
	tooLong: "message too long", wrongDDP: "unknown DDP version", BadCRC: "bad CRC",
}

func (c Cause) String() string {
	if text, ok := causeTexts[c]; ok {
		return text
	}
	return fmt.Sprintf("layer %d, type %d, code %d", c>>12, c>>8&0xf, c&0xff)
}

// status is what the peer's Terminate means for our oldest request.
func (c Cause) status() work.Status {
	switch errorType := c &^ 0xff; {
	case errorType == invalidSource, errorType == invalidSink:
		return work.RemoteAccess
	case c == noBuffer, c == tooLong, c == invalidRequest:
		return work.RemoteInvalidRequest
	}
	return work.RemoteOperation
}

// A fault is an error in what the peer sent, or in handling it. The zero value is none.
type fault struct {
	cause  Cause       // for the peer
	status work.Status // for this end
}

func violation(cause Cause) fault { return fault{cause, work.BadResponse} }
func denied(cause Cause) fault    { return fault{cause, work.LocalAccess} }

// unusableBuffer is the fault of a receive or a READ whose own memory is gone.
var unusableBuffer = fault{localFailure, work.LocalProtection}

func (f fault) any() bool { return f.status != work.Success }

// terminate stops input. The responses that are owed go first, so that the peer can tell
// which request was refused: its oldest. Then Fill sends Terminate, and the connection fails.
func (c *Conn) terminate(f fault) {
	c.fault, c.placement.active = f, false
	c.Cause = f.cause
}

func (c *Conn) fillTerminate() {
	if c.extended() {
		c.fillAck()
	}
	be.PutUint32(c.out.begin(opTerminate, terminateSize, 0), uint32(c.fault.cause)<<16)
	c.out.end()
	c.finished = true
	c.fail(c.fault.status)
}

func (c *Conn) receiveTerminate(payload []byte) fault {
	if len(payload) < terminateSize {
		return violation(invalidRequest)
	}
	c.Cause, c.finished = Cause(be.Uint16(payload)), true
	// On a little-endian host, siw's bit fields put the layer and the type in each other's place
	// (iwarp_terminate in iwarp.h). That shows in its flags, which land in reserved bits, or in a
	// cause that does not exist.
	if swapped := c.Cause<<4&0xf000 | c.Cause>>4&0x0f00 | c.Cause&0xff; payload[2]&7 != 0 || swapped&^0xff == wrongQueue&^0xff || swapped == BadCRC {
		c.Cause = swapped
	}
	c.req.failOldest(c.Cause.status())
	return fault{}
}
