package iwarp

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// Standard iWARP has no acknowledgements, and ends a connection whose SEND finds no receive.
// Two Verbena ends add control messages for that. A message's ulp field has its kind, a byte
// of flags and two more bytes, and its payload has 8 bytes.
const (
	// kindHello is the dialer's first message: its version and traffic class, then its GUID.
	kindHello = iota + 1
	// kindAck counts the messages that were executed, then the receives that were posted.
	kindAck
	// kindWriteLength gives the length of the WRITE that follows, if that has several frames.
	kindWriteLength
	// kindDisconnect tells an end that is meant from a process that has died.
	kindDisconnect
)

// The flags, by kind.
const (
	flagQuickAcks = 1 // hello
	flagWantAck   = 1 // ack: answer at once
	flagCutShort  = 1 // disconnect
)

const (
	// ackDelay is how long an acknowledgement that nobody asked for waits for other output.
	ackDelay = 250 * time.Microsecond
	// progressInterval is how often an end shows life while one long message arrives. The
	// sender's own keepalive would wait behind that message.
	progressInterval = 20 * time.Millisecond
)

// A Hello is what a Verbena end says of itself.
type Hello struct {
	Version      uint8  // the highest that it speaks; two ends use the lower of theirs
	GUID         uint64 // of its process
	TrafficClass uint8
	// QuickAcks says that its TCP delays no ACK for long, so the peer's may retransmit early.
	QuickAcks bool
}

// control is the control messages that are owed.
type control struct {
	greet    bool
	ackNow   bool
	wantAck  bool
	ackAt    mono.Time // of a delayed one
	farewell Ending

	executedTold, creditsTold uint32
	toldAt                    mono.Time
	progress                  bool   // data has arrived since then
	window                    uint32 // the credits that the peer had then
}

func (k *control) due() bool { return k.greet || k.ackNow || k.wantAck || k.farewell != Connected }

func flagIf(set bool, flag uint32) uint32 {
	if set {
		return flag
	}
	return 0
}

func (c *Conn) putControl(kind, flags, extra uint32, payload uint64) {
	be.PutUint64(c.out.begin(opControl, controlSize, kind<<24|flags<<16|extra), payload)
	c.out.end()
}

// fillGreeting adds the dialer's first message, after which the listener may send (RFC 6581).
func (c *Conn) fillGreeting() {
	c.control.greet = false
	if h := c.cfg.Hello; h != nil {
		c.putControl(kindHello, flagIf(h.QuickAcks, flagQuickAcks), uint32(h.Version)<<8|uint32(h.TrafficClass), h.GUID)
		c.watchCredits() // the listener starts with none
	} else {
		c.fillEmptyWrite()
	}
}

func (c *Conn) fillEmptyWrite() {
	c.out.beginTagged(opWrite, 0, true, anySTag, 0)
	c.out.endData(0)
}

func (c *Conn) fillWriteLength(length int) { c.putControl(kindWriteLength, 0, 0, uint64(length)) }

// fillControl ends a Fill. An acknowledgement costs almost nothing behind other frames.
func (c *Conn) fillControl(now mono.Time) {
	k := &c.control
	if k.ackNow || k.wantAck || c.out.size > 0 && (k.executedTold != c.resp.executed || k.creditsTold != c.host.ReceivesPosted()) {
		c.fillAck()
		k.toldAt = now
	}
	if k.farewell != Connected {
		c.putControl(kindDisconnect, flagIf(k.farewell == CutShort, flagCutShort), 0, 0)
		c.finished = true
	}
}

func (c *Conn) fillAck() {
	k := &c.control
	k.executedTold, k.creditsTold = c.resp.executed, c.host.ReceivesPosted()
	c.putControl(kindAck, flagIf(k.wantAck, flagWantAck), 0, uint64(k.executedTold)<<32|uint64(k.creditsTold))
	k.ackNow, k.wantAck, k.progress, k.ackAt, k.window = false, false, false, mono.Never, k.creditsTold-c.resp.consumed
	if k.window == 0 {
		c.watchCredits()
	}
}

func (c *Conn) receiveControl(ulp uint32, payload []byte) fault {
	flags, first, second := ulp>>16&0xff, be.Uint32(payload), be.Uint32(payload[4:])
	switch ulp >> 24 {
	case kindHello:
		c.PeerHello = Hello{uint8(ulp >> 8), be.Uint64(payload), uint8(ulp), flags&flagQuickAcks != 0}
	case kindAck:
		if ahead(first, c.req.sent) {
			return violation(invalidRequest)
		}
		c.control.ackNow = c.control.ackNow || flags&flagWantAck != 0
		c.req.credits = second
		c.req.acknowledge(first)
	case kindWriteLength:
		c.resp.write.length = second
	case kindDisconnect:
		if c.PeerEnding, c.finished = Disconnected, true; flags&flagCutShort != 0 {
			c.PeerEnding = CutShort
		}
	default:
		return violation(unexpectedOpcode)
	}
	return fault{}
}

// scheduleAck follows input.
func (c *Conn) scheduleAck(now mono.Time) {
	k := &c.control
	if !c.extended() || !c.established {
		return
	}
	if k.executedTold != c.resp.executed && k.ackAt == mono.Never {
		k.ackAt = now.Add(ackDelay)
	}
	if (k.progress || c.midFrame) && now.Sub(k.toldAt) > progressInterval {
		k.ackAt = min(k.ackAt, now.Add(ackDelay))
	}
	if !k.ackNow && k.creditsTold-c.resp.consumed <= k.window/2 {
		c.watchCredits()
	}
}

// watchCredits is for a peer that is short of credits. It gets the next without waiting for other output.
func (c *Conn) watchCredits() {
	if c.host.WatchReceives(); c.host.ReceivesPosted() != c.control.creditsTold && !c.failed {
		c.control.ackNow = true
	}
}

// ReceivePosted answers [Host.WatchReceives]. If the connection is Paused, Receive must follow.
func (c *Conn) ReceivePosted() {
	switch {
	case !c.extended(), !c.established, c.failed:
	case c.host.ReceivesPosted() != c.control.creditsTold:
		c.control.ackNow = true
	default: // the peer knew of this one, and may have used it already
		c.watchCredits()
	}
}

// AckDeadline returns when FlushAck is due.
func (c *Conn) AckDeadline() mono.Time { return c.control.ackAt }

// FlushAck makes a delayed acknowledgement ready.
func (c *Conn) FlushAck() {
	k := &c.control
	if k.ackAt != mono.Never || c.extended() && k.executedTold != c.resp.executed {
		k.ackNow, k.ackAt = true, mono.Never
	}
}
