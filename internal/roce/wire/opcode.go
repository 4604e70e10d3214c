package wire

import "fmt"

// An Opcode is the first byte of a packet: its transport and its operation.
type Opcode uint8

// The reliable connection's opcodes, the unreliable datagram's, which also carry
// connection messages, and the congestion notification.
const (
	SendFirst          Opcode = 0x00
	SendMiddle         Opcode = 0x01
	SendLast           Opcode = 0x02
	SendLastImm        Opcode = 0x03
	SendOnly           Opcode = 0x04
	SendOnlyImm        Opcode = 0x05
	WriteFirst         Opcode = 0x06
	WriteMiddle        Opcode = 0x07
	WriteLast          Opcode = 0x08
	WriteLastImm       Opcode = 0x09
	WriteOnly          Opcode = 0x0a
	WriteOnlyImm       Opcode = 0x0b
	ReadRequest        Opcode = 0x0c
	ReadResponseFirst  Opcode = 0x0d
	ReadResponseMiddle Opcode = 0x0e
	ReadResponseLast   Opcode = 0x0f
	ReadResponseOnly   Opcode = 0x10
	Ack                Opcode = 0x11
	AtomicAck          Opcode = 0x12
	CompareSwap        Opcode = 0x13
	FetchAdd           Opcode = 0x14
	SendLastInvalidate Opcode = 0x16
	SendOnlyInvalidate Opcode = 0x17
	AtomicWrite        Opcode = 0x1d
	DatagramSend       Opcode = 0x64
	DatagramSendImm    Opcode = 0x65
	CNP                Opcode = 0x81
)

// The unreliable connection has the opcodes up to WriteOnlyImm, with this bit.
const unreliableBit Opcode = 0x20

// Unreliable returns the unreliable connection's form of a SEND or a WRITE, which must not invalidate.
func (op Opcode) Unreliable() Opcode { return op | unreliableBit }

// Traits say what an opcode means and which headers follow the BTH.
type Traits uint16

// A packet's class, its place in a message, and its headers.
const (
	IsSend Traits = 1 << iota
	IsWrite
	IsResponse
	IsUnreliable // of an unreliable connection

	Starts
	Ends

	HasImm
	HasInvalidate

	hasDETH
	hasRETH
	hasAtomicETH
	hasAETH
	hasAtomicAckETH
	hasPayload

	only = Starts | Ends
)

// Header sizes, in bytes.
const (
	bthSize          = 12
	dethSize         = 8
	rethSize         = 16
	atomicETHSize    = 28
	aethSize         = 4
	atomicAckETHSize = 8
	immSize          = 4
	icrcSize         = 4
)

var opcodeNames = map[Opcode]string{}

// opcodes is small and flat because every packet consults it.
var opcodes = func() (table [256]struct {
	traits     Traits
	headerSize uint8 // zero for an opcode that we do not speak
},
) {
	const send, write, response = IsSend | hasPayload, IsWrite | hasPayload, IsResponse | hasPayload
	for op, def := range map[Opcode]struct {
		name   string
		traits Traits
	}{
		SendFirst:          {"SendFirst", send | Starts},
		SendMiddle:         {"SendMiddle", send},
		SendLast:           {"SendLast", send | Ends},
		SendLastImm:        {"SendLastImm", send | Ends | HasImm},
		SendLastInvalidate: {"SendLastInvalidate", send | Ends | HasInvalidate},
		SendOnly:           {"SendOnly", send | only},
		SendOnlyImm:        {"SendOnlyImm", send | only | HasImm},
		SendOnlyInvalidate: {"SendOnlyInvalidate", send | only | HasInvalidate},
		WriteFirst:         {"WriteFirst", write | Starts | hasRETH},
		WriteMiddle:        {"WriteMiddle", write},
		WriteLast:          {"WriteLast", write | Ends},
		WriteLastImm:       {"WriteLastImm", write | Ends | HasImm},
		WriteOnly:          {"WriteOnly", write | only | hasRETH},
		WriteOnlyImm:       {"WriteOnlyImm", write | only | hasRETH | HasImm},
		ReadRequest:        {"ReadRequest", only | hasRETH},
		ReadResponseFirst:  {"ReadResponseFirst", response | Starts | hasAETH},
		ReadResponseMiddle: {"ReadResponseMiddle", response},
		ReadResponseLast:   {"ReadResponseLast", response | Ends | hasAETH},
		ReadResponseOnly:   {"ReadResponseOnly", response | only | hasAETH},
		Ack:                {"Ack", IsResponse | only | hasAETH},
		AtomicAck:          {"AtomicAck", IsResponse | only | hasAETH | hasAtomicAckETH},
		CompareSwap:        {"CompareSwap", only | hasAtomicETH},
		FetchAdd:           {"FetchAdd", only | hasAtomicETH},
		AtomicWrite:        {"AtomicWrite", only | hasRETH | hasPayload},
		DatagramSend:       {"DatagramSend", only | hasDETH | hasPayload},
		DatagramSendImm:    {"DatagramSendImm", only | hasDETH | hasPayload | HasImm},
		CNP:                {"CNP", only | hasPayload},
	} {
		size := uint8(bthSize)
		for header, n := range map[Traits]uint8{
			hasDETH: dethSize, hasRETH: rethSize, hasAtomicETH: atomicETHSize, hasAETH: aethSize,
			hasAtomicAckETH: atomicAckETHSize, HasImm: immSize, HasInvalidate: immSize,
		} {
			if def.traits&header != 0 {
				size += n
			}
		}
		table[op].traits, table[op].headerSize = def.traits, size
		opcodeNames[op] = def.name
		if uc := op.Unreliable(); op <= WriteOnlyImm {
			table[uc].traits, table[uc].headerSize = def.traits|IsUnreliable, size
			opcodeNames[uc] = "Unreliable" + def.name
		}
	}
	return table
}()

// Has reports whether op has any of the traits t.
func (op Opcode) Has(t Traits) bool { return opcodes[op].traits&t != 0 }

// IsDatagram reports whether op is of the unreliable datagram transport.
func (op Opcode) IsDatagram() bool { return op&^1 == DatagramSend }

func (op Opcode) String() string {
	if name, ok := opcodeNames[op]; ok {
		return name
	}
	return fmt.Sprintf("Opcode(%#x)", uint8(op))
}
