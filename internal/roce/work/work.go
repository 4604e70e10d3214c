// Package work is the vocabulary of work requests and completions, shared by
// the protocol and the providers. The numbers are those of the verbs API.
package work

import "fmt"

// An Opcode is a kind of work.
type Opcode uint8

// The send queue's operations, then the two ways that a receive completes.
const (
	Write           Opcode = 0
	WriteImm        Opcode = 1
	Send            Opcode = 2
	SendImm         Opcode = 3
	Read            Opcode = 4
	CompareSwap     Opcode = 5
	FetchAdd        Opcode = 6
	LocalInvalidate Opcode = 7
	BindWindow      Opcode = 8
	SendInvalidate  Opcode = 9
	AtomicWrite     Opcode = 15
	Recv            Opcode = 128
	RecvWriteImm    Opcode = 129
)

// IsAtomic reports whether op is one of the two atomics that return a value.
func (op Opcode) IsAtomic() bool { return op == CompareSwap || op == FetchAdd }

// Fetches reports whether op brings data back from the peer.
func (op Opcode) Fetches() bool { return op == Read || op.IsAtomic() }

// HasResponse reports whether only a response of its own completes op, and no later ACK.
func (op Opcode) HasResponse() bool {
	const set uint32 = 1<<Read | 1<<CompareSwap | 1<<FetchAdd | 1<<AtomicWrite
	return set>>op&1 != 0
}

// IsLocal reports whether op sends nothing to the peer.
func (op Opcode) IsLocal() bool { return op == LocalInvalidate || op == BindWindow }

// IsWrite reports whether op is a WRITE, with or without immediate data.
func (op Opcode) IsWrite() bool { return op == Write || op == WriteImm }

// IsSend reports whether op is any form of SEND.
func (op Opcode) IsSend() bool { return op == Send || op == SendImm || op == SendInvalidate }

// Flags modify a work request.
type Flags uint8

const (
	// Fence holds a request back until earlier READs and atomics have completed.
	Fence Flags = 1 << 0
	// Signaled asks for a completion on success. Failure always gives one.
	Signaled Flags = 1 << 1
	// Solicited wakes a receiver that waits for such messages only.
	Solicited Flags = 1 << 2
	// Inline says that the CPU can read the segments at their addresses, so that a
	// provider may copy small ones as they are posted, without checking their keys.
	Inline Flags = 1 << 3
	// Lazy says that nobody is waiting, so the acknowledgement may be shared with later ones.
	Lazy Flags = 1 << 7
)

// Access is a set of rights over registered memory.
type Access uint32

// The rights. Local reading needs none.
const (
	LocalWrite   Access = 1 << 0
	RemoteWrite  Access = 1 << 1
	RemoteRead   Access = 1 << 2
	RemoteAtomic Access = 1 << 3
	// BindWindows lets memory windows be bound to a region.
	BindWindows Access = 1 << 4
	// ZeroBased has peers address a window by offset.
	ZeroBased Access = 1 << 5
	// RemoteInvalidate lets a peer revoke the key by SEND with Invalidate.
	RemoteInvalidate Access = 1 << 31
)

// A Request is what a send-queue operation does, apart from its local memory.
type Request struct {
	ID         uint64
	RemoteAddr uint64
	Value      uint64 // what an atomic adds or swaps in
	Compare    uint64
	RKey       uint32
	Imm        uint32 // immediate data, or the key to invalidate
	Op         Opcode
	Flags      Flags
}

// A Completion reports how a request or a receive ended. After a failure only
// ID, QP and Status are meaningful.
type Completion struct {
	ID     uint64
	QP     uint32
	Len    uint32 // bytes received, or written by the peer for RecvWriteImm
	Imm    uint32 // immediate data, or the key that was invalidated
	SrcQP  uint32 // of a datagram
	Op     Opcode
	Status Status
	With   With
	// Solicited is the sender's flag, on a receive.
	Solicited bool
	OverIPv4  bool // of a datagram
}

// With says what came with a message, and so what a completion's Imm field holds.
type With uint8

// What can accompany a receive.
const (
	WithGRH        With = 1 << 0 // the buffer starts with a datagram's 40-byte network header
	WithImm        With = 1 << 1
	WithInvalidate With = 1 << 3
)

// A Status is the outcome of one piece of work.
type Status uint8

// The outcomes.
const (
	Success              Status = 0
	LocalLength          Status = 1
	LocalOperation       Status = 2
	LocalProtection      Status = 4
	Flushed              Status = 5
	WindowBind           Status = 6
	BadResponse          Status = 7
	LocalAccess          Status = 8
	RemoteInvalidRequest Status = 9
	RemoteAccess         Status = 10
	RemoteOperation      Status = 11
	RetryExceeded        Status = 12
	RNRRetryExceeded     Status = 13
)

var statusNames = map[Status]string{
	Success:              "success",
	LocalLength:          "local length error",
	LocalOperation:       "local queue pair operation error",
	LocalProtection:      "local protection error",
	Flushed:              "flushed",
	WindowBind:           "memory window bind error",
	BadResponse:          "bad response",
	LocalAccess:          "local access error",
	RemoteInvalidRequest: "remote invalid request",
	RemoteAccess:         "remote access error",
	RemoteOperation:      "remote operation error",
	RetryExceeded:        "retry exceeded",
	RNRRetryExceeded:     "receiver-not-ready retry exceeded",
}

func (s Status) String() string {
	if name, ok := statusNames[s]; ok {
		return name
	}
	return fmt.Sprintf("completion status %d", uint8(s))
}
