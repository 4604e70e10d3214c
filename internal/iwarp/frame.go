package iwarp

import "encoding/binary"

var be = binary.BigEndian

// A frame is an FPDU (RFC 5044). It has one DDP segment (RFC 5041), whose header also holds
// RDMAP's (RFC 5040). Zeros pad it to whole words, and a CRC-32C ends it.
//
//	tagged:   length[2] ddp[1] rdmap[1] stag[4] offset[8] payload
//	untagged: length[2] ddp[1] rdmap[1] ulp[4] queue[4] msn[4] offset[4] payload
//
// A value of this type starts at the length, and has at least the header.
type frame []byte

const (
	lengthSize     = 2
	taggedHeader   = 16
	untaggedHeader = 20
	crcSize        = 4

	// MaxFrame is the size of the largest frame that a peer may send.
	MaxFrame = (lengthSize+1<<16-1+3)&^3 + crcSize
	// maxPayload is the most whole cache lines that fit a frame.
	maxPayload = 1<<16 - 64

	ddpTagged, ddpLast         = 0x80, 0x40
	ddpVersion, ddpVersionMask = 0x01, 0x03
	rdmapVersion, rdmapMask    = 0x40, 0xc0
)

// An opcode is the kind of an RDMAP message.
type opcode uint8

const (
	opWrite opcode = iota
	opReadRequest
	opReadResponse
	opSend
	opSendInvalidate
	opSendSolicited
	opSendSolicitedInvalidate
	opTerminate

	// RFC 7306.
	opImmediate
	opImmediateSolicited
	opAtomicRequest
	opAtomicResponse

	// Verbena's own, which the RFCs leave reserved.
	opSendImm
	opSendImmSolicited
	_
	opControl

	opcodes
)

// A queue is a DDP queue number. Each queue numbers its messages from 1, by their MSN.
type queue uint8

const (
	sendQueue    queue = iota
	requestQueue       // READs and atomics
	terminateQueue
	atomicResponseQueue
	controlQueue // Verbena's own
	queues
)

// The payloads that have one size.
const (
	readRequestSize    = 28 // sink stag[4] offset[8], length[4], source stag[4] offset[8]
	immediateSize      = 8  // value[4], and the length[4] of the WRITE before it
	atomicRequestSize  = 52 // operation[4] id[4] stag[4] offset[8] value[8] mask[8] compare[8] mask[8]
	atomicResponseSize = 12 // id[4] original[8]
	controlSize        = 8
	terminateSize      = 4 // at least
)

// RFC 7306's atomic operations, and the size of their operand.
const (
	atomicFetchAdd, atomicCompareSwap = 0, 2
	atomicSize                        = 8
)

// A format is what is fixed about the frames of one opcode.
type format struct {
	header  int // zero for a reserved opcode
	payload int // zero if any size will do, in any number of frames
	queue   queue
}

var formats = [opcodes]format{
	opWrite:                   {header: taggedHeader},
	opReadResponse:            {header: taggedHeader},
	opReadRequest:             {untaggedHeader, readRequestSize, requestQueue},
	opSend:                    {untaggedHeader, 0, sendQueue},
	opSendInvalidate:          {untaggedHeader, 0, sendQueue},
	opSendSolicited:           {untaggedHeader, 0, sendQueue},
	opSendSolicitedInvalidate: {untaggedHeader, 0, sendQueue},
	opTerminate:               {untaggedHeader, 0, terminateQueue},
	opImmediate:               {untaggedHeader, immediateSize, sendQueue},
	opImmediateSolicited:      {untaggedHeader, immediateSize, sendQueue},
	opAtomicRequest:           {untaggedHeader, atomicRequestSize, requestQueue},
	opAtomicResponse:          {untaggedHeader, atomicResponseSize, atomicResponseQueue},
	opSendImm:                 {untaggedHeader, 0, sendQueue},
	opSendImmSolicited:        {untaggedHeader, 0, sendQueue},
	opControl:                 {untaggedHeader, controlSize, controlQueue},
}

func (op opcode) isSend() bool {
	return op >= opSend && op <= opSendSolicitedInvalidate || op.carriesImm()
}

func (op opcode) carriesImm() bool { return op == opSendImm || op == opSendImmSolicited }

func (op opcode) invalidates() bool {
	return op == opSendInvalidate || op == opSendSolicitedInvalidate
}

func (op opcode) solicits() bool {
	return op == opSendSolicited || op == opSendSolicitedInvalidate || op == opImmediateSolicited || op == opSendImmSolicited
}

// padded rounds a frame's length up to where its CRC starts.
func padded(length int) int { return (length + 3) &^ 3 }

// length counts the header and the payload.
func (f frame) length() int    { return lengthSize + int(be.Uint16(f)) }
func (f frame) opcode() opcode { return opcode(f[3] & 0x0f) }
func (f frame) last() bool     { return f[2]&ddpLast != 0 }

func (f frame) stag() uint32         { return be.Uint32(f[4:]) }
func (f frame) taggedOffset() uint64 { return be.Uint64(f[8:]) }

// ulp is the field that DDP leaves to RDMAP: a key to invalidate, an immediate, or a control's kind.
func (f frame) ulp() uint32           { return be.Uint32(f[4:]) }
func (f frame) queueNumber() uint32   { return be.Uint32(f[8:]) }
func (f frame) msn() uint32           { return be.Uint32(f[12:]) }
func (f frame) messageOffset() uint32 { return be.Uint32(f[16:]) }

func (f frame) putStart(op opcode, length int, ddp uint32, last bool, word uint32) {
	if last {
		ddp |= ddpLast
	}
	start := uint32(length-lengthSize)<<16 | (ddp|ddpVersion)<<8 | rdmapVersion | uint32(op)
	be.PutUint64(f, uint64(start)<<32|uint64(word))
}

func (f frame) putTagged(op opcode, size int, last bool, stag uint32, offset uint64) {
	f.putStart(op, taggedHeader+size, ddpTagged, last, stag)
	be.PutUint64(f[8:], offset)
}

func (f frame) putUntagged(op opcode, size int, last bool, ulp, msn uint32, offset int) {
	f.putStart(op, untaggedHeader+size, 0, last, ulp)
	be.PutUint64(f[8:], uint64(formats[op].queue)<<32|uint64(msn))
	be.PutUint32(f[16:], uint32(offset))
}
