// Package iwarp is RDMA on a byte stream, free of I/O: it takes bytes and the time, and gives
// bytes and one deadline. It has no locks; one goroutine at a time may use a Conn.
//
//   - startup.go: MPA's request and reply, which come before the frames.
//   - frame.go: the layout of a frame, which is MPA, DDP and RDMAP together.
//   - conn.go: the connection, its configuration and its error state.
//   - input.go, output.go: from the stream to checked frames, and from frames to the stream.
//   - requester.go: the send queue, and the responses to it.
//   - responder.go: executes the peer's requests, and answers its READs and atomics.
//   - control.go: what two Verbena ends add, such as acknowledgements and receive credits.
//   - terminate.go: errors, as the peer learns of them.
//   - keepalive.go: finds a peer that has gone silent.
//   - nudge.go: works around a race in siw.
//
// Names such as siw_qp_rx.c are files of siw, Linux's software iWARP driver.
package iwarp

import (
	"cmp"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/sgl"
)

const (
	// MaxTransfer is the most bytes in one work request.
	MaxTransfer = 1 << 30
	// MaxReads is how many READs and atomics a connection serves at once, whatever it has announced.
	MaxReads = 128
)

// A Host is what a connection needs of the device.
type Host interface {
	work.Host
	// ReceivesPosted counts the receives that were ever posted, and wraps.
	ReceivesPosted() uint32
	// WatchReceives asks for one call of [Conn.ReceivePosted], after the next is posted.
	WatchReceives()
}

// Config is what the two ends have agreed in their startup frames.
type Config struct {
	Dialer bool
	CRC    bool
	// Ready is the message with which the dialer lets the listener speak, if they agreed on one.
	// Ours is always a WRITE.
	Ready ReadyMessage
	// Reads is how many READs and atomics the peer serves at once.
	Reads int
	// SegmentSize, unless zero, is the TCP segment that each frame must fit.
	SegmentSize int
	Timeout     time.Duration // how long the peer may be silent before the connection fails

	// Hello is set if the peer is Verbena, and is what a dialer then sends first.
	Hello *Hello
	// Credits and PeerCredits are the receives that the listener's reply told of, at the
	// listener and at the dialer.
	Credits, PeerCredits uint32
}

// Stats counts what happened on a connection.
type Stats struct {
	FramesSent, FramesReceived uint64
	BytesSent, BytesReceived   uint64 // of data
	NotReady                   uint64 // times that a message had to wait for a credit
	BadCRCs                    uint64
}

// An Ending is how a Verbena peer has disconnected.
type Ending uint8

// The endings.
const (
	Connected Ending = iota
	Disconnected
	CutShort // it abandoned work that it had posted
)

// A Conn is one end of a connection.
type Conn struct {
	Stats Stats
	// Cause is that of the Terminate which was sent or received, if any.
	Cause Cause
	// PeerHello is what a Verbena dialer said, once the connection is Established.
	PeerHello Hello
	// PeerEnding, once set, stops input. The owner then calls Fail.
	PeerEnding Ending

	host Host
	cfg  Config

	established bool // a listener may not send before the dialer's first frame (RFC 5044)
	badStart    bool // that frame was faulty, so only a Terminate follows
	fault       fault
	failed      bool
	finished    bool // nothing more will be sent

	expectedMSN [queues]uint32
	placement   placement
	midFrame    bool // input stopped inside one
	paused      bool
	out         output

	req       requester
	resp      responder
	control   control
	keepalive keepalive
	nudge     nudge
	sglPool   sgl.Pool
}

// NewConn returns a connection whose startup frames have been exchanged.
func NewConn(now mono.Time, host Host, cfg Config) *Conn {
	c := &Conn{host: host, cfg: cfg, established: cfg.Dialer}
	c.req.conn, c.resp.conn = c, c
	for q := range queues {
		c.expectedMSN[q], c.out.nextMSN[q] = 1, 1
	}
	c.out.crc, c.out.maxPayload, c.out.stats = cfg.CRC, maxPayload, &c.Stats
	if cfg.SegmentSize != 0 {
		c.out.maxPayload = min(max(cfg.SegmentSize-untaggedHeader-crcSize, atomicRequestSize)&^3, maxPayload)
	}
	c.req.credits, c.control.creditsTold, c.control.ackAt = cfg.PeerCredits, cfg.Credits, mono.Never
	c.control.greet = cfg.Dialer && (c.extended() || cfg.Ready != NoReady)
	if c.keepalive.heardAt = now; cfg.Dialer && !c.extended() {
		c.nudge = nudge{delay: firstNudge, at: now.Add(firstNudge)}
	}
	return c
}

// extended reports whether both ends have Verbena's extensions.
func (c *Conn) extended() bool { return c.cfg.Hello != nil }

// Established reports whether the dialer has sent a valid frame, which it need not without [Config.Ready].
func (c *Conn) Established() bool { return c.established && !c.badStart }

// Failed reports whether the connection is in the error state.
func (c *Conn) Failed() bool { return c.failed }

// Finished reports whether Fill has given all that it ever will.
func (c *Conn) Finished() bool { return c.finished }

// Outstanding returns how many requests the send queue holds.
func (c *Conn) Outstanding() int { return c.req.queue.Len() }

// PostSend queues a work request on buffers. A fault other than Success says that its segments
// were invalid. Completions are in order, so the request fails with that status only after all
// earlier ones have completed.
func (c *Conn) PostSend(r *work.Request, buffers []work.Buffer, fault work.Status) {
	if c.failed {
		c.host.CompleteSend(r.ID, work.Flushed, r.Op, 0)
		return
	}
	c.req.post(r, buffers, fault)
}

// RevokeSends fails the connection if a request still needs the memory with that key. A SEND
// or a WRITE that only awaits its acknowledgement does not, as it is never sent twice.
func (c *Conn) RevokeSends(lkey uint32) {
	for i := range c.req.queue.Len() {
		if wqe := c.req.queue.At(i); wqe.UsesKey(lkey) && (i >= c.req.next || wqe.Op.Fetches()) {
			wqe.status = work.LocalProtection
			c.fail(wqe.status)
			return
		}
	}
}

// RevokeReceive fails the connection if the message in progress is going to the memory with that key.
func (c *Conn) RevokeReceive(lkey uint32) {
	if wqe := &c.resp.wqe; wqe.UsesKey(lkey) {
		wqe.status = work.LocalProtection
		c.terminate(unusableBuffer)
	}
}

func (c *Conn) fail(status work.Status) {
	if !c.failed {
		c.host.Failed(status)
		c.Fail()
	}
}

// Fail enters the error state and completes every WQE once, in order. The one that caused the
// error gets its own status, and the others get Flushed. Fill still gives the acknowledgement
// that is owed. Otherwise the peer would report an error for a message that was delivered.
func (c *Conn) Fail() {
	if c.failed {
		return
	}
	c.failed, c.placement, c.paused = true, placement{}, false
	for c.req.next = 0; c.req.queue.Len() > 0; {
		wqe := c.req.queue.Pop()
		c.host.CompleteSend(wqe.ID, cmp.Or(wqe.status, work.Flushed), wqe.Op, 0)
	}
	if wqe := c.resp.wqe; wqe.valid {
		c.resp.wqe = recvWQE{}
		c.host.CompleteRecv(wqe.id, cmp.Or(wqe.status, work.Flushed), work.Message{Op: work.Recv})
	}
	c.FlushAck()
	c.host.Flushed()
}

// Disconnect follows Fail. A Verbena peer learns of it by a message, and any other by the
// end of the stream.
func (c *Conn) Disconnect(how Ending) {
	if c.extended() { // a Verbena dialer takes it even before its own first frame has arrived
		c.control.farewell = cmp.Or(c.control.farewell, how)
	} else {
		c.finished = true
	}
}
