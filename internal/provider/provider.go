// Package provider is the contract that every RDMA provider meets. It is shaped
// after verbs: devices, protection domains, memory regions, completion queues
// and queue pairs, with a connection manager beside them.
//
// All objects are safe for concurrent use. Close them in the reverse order of
// their creation.
package provider

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A Device is one port of an RDMA adapter, or the soft engine. It lasts as long
// as the process, and two values are equal if they are the same port.
type Device interface {
	Limits() Limits
	NewPD() (PD, error)
	// NewCQ makes a queue for at least size completions, which signals on wake
	// when armed. The signal is a send that never blocks.
	NewCQ(size int, wake chan<- struct{}) (CQ, error)
}

// Limits is what a device can do.
type Limits struct {
	MaxDepth        int // work requests in one queue
	MaxSegments     int // scatter/gather entries in one request
	MaxReadSegments int // in one READ
	MaxTransfer     int // bytes in one operation
	MaxInline       int // the most bytes that a post with [work.Inline] may copy with the CPU
	Atomics         bool
	Immediates      bool
	// CopiedReceive is the longest message that the driver may copy into a receive
	// with the CPU, which crashes on memory that only devices reach.
	CopiedReceive int
	// SendInvalidate says that the device takes [work.SendInvalidate].
	SendInvalidate bool
	// ReadNeedsRemoteWrite says that the memory which a read fills must have [work.RemoteWrite].
	ReadNeedsRemoteWrite bool
	// NoSendImm, if set, is why a send must have no immediate, though a write may.
	NoSendImm error
}

// A PD is a protection domain: its keys work on its own queue pairs only.
type PD interface {
	Register(buf []byte, access work.Access) (MR, error)
	// RegisterDMABUF registers part of a DMA-BUF. The descriptor stays the caller's.
	RegisterDMABUF(fd int, offset, length uint64, access work.Access) (MR, error)
	// RegisterDeviceMemory registers another device's memory by its address in this
	// process, which the CPU cannot follow.
	RegisterDeviceMemory(addr, length uint64, access work.Access) (MR, error)
	NewQP(cfg QPConfig) (QP, error)
	Close() error
}

// An MR is registered memory.
type MR interface {
	// Addr is the address of the first byte, as segments and peers name it.
	Addr() uint64
	LKey() uint32
	RKey() uint32
	// Close returns once no peer can touch the memory. Local work that uses the
	// memory must have completed.
	Close() error
}

// A CQ is a completion queue. Any number of queue pairs may share one.
type CQ interface {
	// Poll moves completions into done and never blocks. A result shorter than
	// done means that the queue is empty.
	Poll(done []work.Completion) int
	// Flowing reports whether a Poll since the last call has itself carried this queue's
	// bulk data. A waiter should then go on polling, or another thread must take that over.
	Flowing() bool
	// Arm asks for one signal as soon as the queue holds a completion, even if it
	// does already. Completions that a Poll takes first may go unsignalled, and
	// signals may be spurious.
	Arm()
	// Resize makes room for at least size completions.
	Resize(size int) error
	Close() error
}

// QPConfig describes a reliable-connection queue pair.
type QPConfig struct {
	SendCQ, RecvCQ       CQ
	SendDepth, RecvDepth int
	MaxSegments          int
	// OnFailure, if set, runs once on a goroutine of its own when the queue pair
	// fails or the peer disconnects. It does not run for Fail or Close.
	OnFailure func()
}

// A Segment is a piece of registered memory.
type Segment struct {
	Addr uint64
	Len  uint32
	LKey uint32
}

// A SendRequest is one operation for the send queue.
type SendRequest struct {
	work.Request
	Segments []Segment
}

// A RecvRequest is one buffer for the receive queue.
type RecvRequest struct {
	ID       uint64
	Segments []Segment
}

// A QP is a reliable-connection queue pair. It takes receives from the start,
// and other work once an Endpoint has connected it. Each queue completes in order.
type QP interface {
	Number() uint32
	// SetDCQCN comes before connecting. Nil turns it off. A card ignores it.
	SetDCQCN(params *DCQCN)

	// PostSend and PostRecv return how many requests were queued, and if that is
	// not all, why. They keep no reference to their argument. After a failure they
	// flush new work, or refuse it with Err.
	PostSend(requests []SendRequest) (int, error)
	PostRecv(requests []RecvRequest) (int, error)

	// NotReadyFor returns for how long the peer has refused the oldest send for want of a
	// receive. A card retries by itself, so there it is not known.
	NotReadyFor() (d time.Duration, known bool)

	// Err says why the queue pair failed: io.EOF if the peer disconnected. It is
	// set by the time that a failed completion is polled or OnFailure runs.
	Err() error
	// Fail moves the queue pair to the error state, which flushes its work.
	Fail()
	// Shutdown may precede Close once no send is outstanding, or after a failure. It does what is
	// slow about an end on a card, so call it with no lock held. Err may then be net.ErrClosed.
	Shutdown()
	Stats() Stats
	// Close returns once the queue pair can no longer touch memory. Completions
	// that were not yet polled may be lost.
	Close() error
}

// Stats are a queue pair's counters. The public type documents them.
type Stats struct {
	PacketsSent, PacketsReceived uint64
	Retransmits, Timeouts        uint64
	NotReady                     uint64
	BytesSent, BytesReceived     uint64
	Marked, CNPsSent             uint64
	CNPsHandled, CNPsIgnored     uint64
	RateCuts, RateLimit          uint64
	Malformed, BadChecksum       uint64
	Stray, WrongSender           uint64
	SocketDrops, SendErrors      uint64
	RoundTrip                    time.Duration
}

// Add adds other's counts to s. RateLimit and RoundTrip are no counts, and stay as they are.
func (s *Stats) Add(other Stats) {
	s.PacketsSent += other.PacketsSent
	s.PacketsReceived += other.PacketsReceived
	s.Retransmits += other.Retransmits
	s.Timeouts += other.Timeouts
	s.NotReady += other.NotReady
	s.BytesSent += other.BytesSent
	s.BytesReceived += other.BytesReceived
	s.Marked += other.Marked
	s.CNPsSent += other.CNPsSent
	s.CNPsHandled += other.CNPsHandled
	s.CNPsIgnored += other.CNPsIgnored
	s.RateCuts += other.RateCuts
	s.Malformed += other.Malformed
	s.BadChecksum += other.BadChecksum
	s.Stray += other.Stray
	s.WrongSender += other.WrongSender
	s.SocketDrops += other.SocketDrops
	s.SendErrors += other.SendErrors
}
