package shard

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A Transport carries connections on one or more sockets. Nothing here assumes packets:
// on a byte stream, read "frame". No method blocks, and the shard's lock is held for each.
type Transport interface {
	// Receive handles one batch of input. It returns how many packets that had, and the
	// Host of the latest connection to get one.
	Receive(now mono.Time) (packets int, latest Host)
	// Transmit sends a bounded amount of what is ready, and returns the time after that.
	Transmit(now mono.Time) mono.Time
	// Output says what Transmit has left.
	Output() Output
	// FlushAcks makes delayed acknowledgements ready.
	FlushAcks()

	// WatchAll comes before the background goroutine sleeps. Any input must then end the poller's Wait.
	WatchAll()
	// Expire runs the timers that are due, and Deadline says when the next one is.
	Expire(now mono.Time)
	Deadline() mono.Time

	// InUse reports whether queue pairs expect input. Each read costs a system call, so
	// other transports are read less often.
	InUse() bool
}

// Output is a set of the things that wait to be transmitted.
type Output uint8

// The kinds of output.
const (
	Ready   Output = 1 << iota // anything that can leave now
	Data                       // among that, requests or responses
	Blocked                    // something waits for room in a socket
)

// A Path is the way to a peer's queue pair, as a handshake or an address has settled it.
type Path interface {
	Shard() *Shard
	// Open starts the connection of the queue pair with that number. The shard's lock is held.
	Open(number uint32, host Host, cfg ConnConfig) (Conn, error)
}

// ConnConfig is what a queue pair's attributes say of its connection.
type ConnConfig struct {
	RemoteQP, SendPSN, RecvPSN uint32
	MTU                        int
	TrafficClass               uint8
	DCQCN                      *provider.DCQCN // nil turns it off

	// Outstanding READs and atomics: ours, and the peer's.
	InitiatorDepth, ResponderResources int
	RNRRetries                         int
	MinRNRTimer                        uint8         // the code of the wait that we ask of the peer
	Denied                             work.Access   // to the peer, whatever its keys allow
	Timeout                            time.Duration // of silence, before the connection fails
	// Unreliable asks for RoCE's unreliable connection.
	Unreliable bool
	// CanSend is false in RTR, where the terms for our own requests are not yet known.
	CanSend bool
}

// A Conn is a transport's side of a reliable queue pair. The shard's lock is held for each method.
type Conn interface {
	// PostSend queues a request. A fault other than Success makes it fail in its turn.
	PostSend(r *work.Request, buffers []work.Buffer, fault work.Status)
	// Outstanding returns how many requests have not completed.
	Outstanding() int
	// Modify adopts what verbs lets change from RTR on.
	Modify(cfg ConnConfig)
	// RevokeSends and RevokeReceive end the use of a region that is being deregistered.
	RevokeSends(lkey uint32)
	RevokeReceive(lkey uint32)
	// ReceivePosted answers [Host.WatchReceives].
	ReceivePosted()

	NotReadyFor() time.Duration
	Stats() provider.Stats
	// Explain turns the status that failed the connection into its cause and its fix.
	Explain(status work.Status) error

	// Fail sends the acknowledgements that are owed, and flushes all work.
	Fail()
	// Close follows Fail. The caller runs release once it has unlocked the shard.
	Close() (release func())
}

// A Host is the device's side of a reliable queue pair. Except for Lock, the shard's lock is held.
type Host interface {
	work.Host
	// Lock locks the queue pair's shard, and returns it.
	Lock() *Shard
	// MoveTo says that the connection now runs on another shard, which is locked too.
	MoveTo(s *Shard)
	// ReceivesPosted counts the receives that were ever posted, and wraps. WatchReceives asks for
	// one call of the connection's ReceivePosted, after the next. Neither knows of an SRQ.
	ReceivesPosted() uint32
	WatchReceives()
	// FirstRequest says that the peer's first request has come.
	FirstRequest()
	// Broken gives the cause of a failure that no completion explains. Fail follows.
	Broken(cause error)
}

// A CQ is a completion queue, as a shard sees it.
type CQ interface {
	// Add appends completions, and reports whether that woke a sleeper. Polled says that
	// the caller is about to take them.
	Add(list []work.Completion, polled bool) (woke bool)
	// CanBypass reports whether a poller may have completions that were never added.
	CanBypass() bool
}
