package verbena

import (
	"fmt"

	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A Kind is a kind of operation or completion.
type Kind uint8

const (
	// OpSend sends Local as a message, into the peer's next receive.
	OpSend Kind = iota + 1
	// OpRecv offers Local for the peer's next message.
	OpRecv
	// OpWrite copies Local to Remote.
	OpWrite
	// OpRead fills Local from Remote.
	OpRead
	// OpFetchAdd adds Value to the 8 aligned bytes at Remote. Local, also 8 bytes,
	// gets the old value in this machine's byte order.
	OpFetchAdd
	// OpCompareSwap is like OpFetchAdd, but stores Value if the old value equals Compare.
	OpCompareSwap

	// Written is a completion only: the peer wrote Len bytes with an immediate.
	// That used up one receive, whose buffer is untouched.
	Written
	// Ended is a completion only, on a shared [Queue]: the last of its connection.
	Ended
)

var kindNames = [...]string{
	OpSend: "send", OpRecv: "receive", OpWrite: "write", OpRead: "read",
	OpFetchAdd: "fetch-and-add", OpCompareSwap: "compare-and-swap", Written: "written", Ended: "ended",
}

func (k Kind) String() string {
	if k == 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return kindNames[k]
}

// An Op is one operation for [Conn.Post].
type Op struct {
	Kind Kind
	// HasImm attaches Imm to a send or a write. The peer gets a completion with it.
	HasImm bool
	// Lazy says that the program is not waiting for this completion, which may
	// then come a millisecond or two late. The soft provider saves a packet.
	Lazy bool
	Imm  uint32
	// ID is the program's own, and comes back in the completion.
	ID uint64

	Local Slice
	// More continues Local with up to three further slices: scatter/gather. An iWARP
	// device may take fewer, and for a read none.
	More []Slice
	// Remote must be at least as long as the local slices together.
	Remote Remote

	Value, Compare uint64
}

// opcode returns the work that a send-queue operation stands for.
func (op *Op) opcode() (work.Opcode, bool) {
	switch {
	case op.Kind == OpWrite && op.HasImm:
		return work.WriteImm, true
	case op.Kind == OpWrite:
		return work.Write, true
	case op.Kind == OpSend && op.HasImm:
		return work.SendImm, true
	case op.Kind == OpSend:
		return work.Send, true
	case op.Kind == OpRead:
		return work.Read, !op.HasImm
	case op.Kind == OpFetchAdd:
		return work.FetchAdd, !op.HasImm
	case op.Kind == OpCompareSwap:
		return work.CompareSwap, !op.HasImm
	}
	return 0, false
}

// A Completion reports the end of a posted operation. Receives complete in the
// order of posting, and so do all other operations.
//
// On a connection that uses the pool, the peer's immediates also arrive this
// way, with ID 0: as Written, or as OpRecv for a message that awaits Recv. Each
// holds one of the pool's buffers until it is collected.
type Completion struct {
	Kind   Kind
	HasImm bool
	Imm    uint32
	ID     uint64
	Len    int // bytes moved
	Conn   *Conn
	// Err is nil on success, and otherwise the error that ended the connection.
	// A failed operation may have been carried out in whole or in part.
	Err error
}
