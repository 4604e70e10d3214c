// Package cm is the state machine of InfiniBand's connection manager (CM), free of I/O: the
// handshake of REQ, REP and RTU, rejection, disconnection and lookups, with retransmission.
// Functions named cm_* and cma_* in comments are those of Linux's drivers/infiniband/core.
package cm

import (
	"encoding/binary"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	firstRetryDelay = 50 * time.Millisecond
	maxRetryDelay   = time.Second
	// DisconnectRetry is how long the first DREQ may go unanswered.
	DisconnectRetry = 20 * time.Millisecond
	// DisconnectTimeout is short, because a peer that has exited never answers.
	DisconnectTimeout = time.Second
	// amplificationLimit is how many messages each REQ may cause before its source address is
	// validated. It bounds the traffic that a forged REQ can direct at a third party.
	amplificationLimit = 3
)

// A State is how far a connection has come.
type State uint8

// A dialer goes through Requesting and Replied, and a listener through Requested and Accepted.
const (
	Requesting State = iota // REQ sent
	Replied                 // REP received; the owner calls Confirm or Reject
	Requested               // REQ received; the owner calls Accept or Reject
	Accepted                // REP sent
	Established
	Disconnecting // DREQ sent
	Closed
)

// An Ending is why a connection is Closed.
type Ending uint8

// The endings.
const (
	EndedHere    Ending = iota // by Reject or Disconnect
	Rejected                   // by the peer; Conn.Peer is its REJ
	Answered                   // by the peer, as a Lookup is; Conn.Peer is its reply
	Unconfirmed                // by a Disconnect that the peer never answered
	Disconnected               // by the peer
	CutShort                   // by the peer, which abandoned work that it had posted
	Forgotten                  // the peer no longer knows it, so its DREQ was lost
	Restarted                  // another process has the peer's port
	Exited                     // nothing has the peer's port
)

// cutShortFlag is in the first byte of a DREQ's private data, between Verbena ends.
const cutShortFlag = 1

// A Conn is one end of one connection. The handshake has no timeout of its own: it retransmits
// until the owner calls Disconnect.
type Conn struct {
	// Peer is the peer's REQ or REP, or the REJ that ended the connection.
	Peer wire.Message

	send              func(*wire.Message)
	state             State
	ending            Ending
	localID, remoteID uint32
	localQP           uint32
	transaction       uint64
	lookup            bool

	unanswered wire.Message // the message to retransmit
	retryDelay time.Duration
	retryAt    mono.Time
	giveUpAt   mono.Time

	cutShort         bool // the DREQ will carry cutShortFlag
	addressValidated bool // the peer has shown that it receives at its source address
	sendBudget       int  // messages that may still be sent until then
	acceptedAt       mono.Time
}

// Dial sends req, whose LocalID names the connection, by calling send.
func Dial(now mono.Time, req wire.Message, send func(*wire.Message)) *Conn {
	req.Kind = wire.REQ
	return request(now, req, send)
}

func request(now mono.Time, req wire.Message, send func(*wire.Message)) *Conn {
	c := &Conn{
		send: send, state: Requesting, addressValidated: true, lookup: req.Kind == wire.SIDRREQ,
		localID: req.LocalID, localQP: req.QP, transaction: req.TransactionID,
	}
	c.sendUntilAnswered(now, req, firstRetryDelay)
	return c
}

// Postpone delays the next retransmission until at least that time.
func (c *Conn) Postpone(until mono.Time) { c.retryAt = max(c.retryAt, until) }

// Incoming returns the connection that req asks for, for Accept or Reject.
func Incoming(req wire.Message, localID uint32, send func(*wire.Message)) *Conn {
	return &Conn{
		Peer: req, send: send, state: Requested, retryAt: mono.Never, sendBudget: amplificationLimit,
		localID: localID, remoteID: req.LocalID, transaction: req.TransactionID,
	}
}

// State returns how far the connection has come.
func (c *Conn) State() State { return c.state }

// Ending returns why a Closed connection is closed.
func (c *Conn) Ending() Ending { return c.ending }

// Accept answers a Requested connection with rep.
func (c *Conn) Accept(now mono.Time, rep wire.Message) {
	if c.state == Requested {
		c.state, c.acceptedAt, c.localQP, rep.Kind = Accepted, now, rep.QP, wire.REP
		c.sendUntilAnswered(now, rep, firstRetryDelay)
	}
}

// Unheard returns how long ago an Accepted connection sent its REP, if nothing has shown that the
// REP arrived. Otherwise it returns zero.
func (c *Conn) Unheard(now mono.Time) time.Duration {
	if c.state != Accepted || c.addressValidated {
		return 0
	}
	return now.Sub(c.acceptedAt)
}

// Confirm establishes a Replied connection.
func (c *Conn) Confirm() {
	if c.state == Replied {
		c.state = Established
		c.emit(wire.Message{Kind: wire.RTU})
	}
}

// Reject turns down a Requested or Replied connection with rej's reason and data.
func (c *Conn) Reject(rej wire.Message) {
	if c.state != Requested && c.state != Replied {
		return
	}
	rej.Kind, rej.Subject = wire.REJ, wire.AboutREQ
	if c.state == Replied {
		rej.Subject = wire.AboutREP
	}
	c.emit(rej)
	c.close(EndedHere)
	c.unanswered = rej
}

// Heard records that a packet arrived for an Accepted connection's queue pair. Only the REP gave
// that queue pair's number, so the packet validates the peer's address. If it was a request and
// was executed, the connection is Established even though the RTU was lost (cm_establish_handler).
func (c *Conn) Heard(executed bool) {
	c.addressValidated = true
	if executed && c.state == Accepted {
		c.enter(Established)
	}
}

// CutShort makes a later Disconnect tell a Verbena peer that posted work was abandoned.
func (c *Conn) CutShort() { c.cutShort = true }

// Disconnect ends the connection from any state. An established one is
// Disconnecting until the peer confirms, or for a second.
func (c *Conn) Disconnect(now mono.Time) {
	dreq := wire.Message{Kind: wire.DREQ, QP: c.Peer.QP}
	if c.cutShort && c.Peer.Extension.Present() {
		dreq.PrivateData = []byte{cutShortFlag}
	}
	switch c.state {
	case Requested, Replied:
		c.Reject(wire.Message{Reason: wire.ReasonNoResources})
	case Requesting:
		c.close(EndedHere) // a late REP will be a stray, and be rejected
	case Accepted:
		c.emit(dreq) // the dialer may think itself connected
		c.close(EndedHere)
	case Established:
		c.state, c.giveUpAt = Disconnecting, now.Add(DisconnectTimeout)
		c.transaction++
		c.sendUntilAnswered(now, dreq, DisconnectRetry)
	}
}

// ExtendDisconnect restarts a Disconnecting connection's DisconnectTimeout.
func (c *Conn) ExtendDisconnect(now mono.Time) { c.giveUpAt = now.Add(DisconnectTimeout) }

// Ping checks that a Verbena peer still has the connection, by sending an MRA whose subject is
// AboutOther. This is Verbena's own extension. The answer is an RTU, or a REJ from a process that
// does not know the connection.
func (c *Conn) Ping() {
	if c.state == Established && c.Peer.Extension.Present() {
		c.emit(wire.Message{Kind: wire.MRA, Subject: wire.AboutOther})
	}
}

// Lose ends a connection whose peer is known to be gone, for that reason.
func (c *Conn) Lose(why Ending) {
	switch c.state {
	case Established:
		c.close(why)
	case Disconnecting:
		c.close(Unconfirmed)
	}
}

// Sent reports whether m, as an ICMP error quotes it, is a message of this connection.
func (c *Conn) Sent(m *wire.Message) bool {
	return m.LocalID == c.localID && m.TransactionID == c.transaction
}

// Handle takes a message from the peer's address that names this connection.
func (c *Conn) Handle(m *wire.Message) {
	if c.lookup {
		c.handleSIDRREP(m)
		return
	}
	if c.state != Requesting && m.LocalID != c.remoteID && m.Kind != wire.REJ {
		return
	}
	switch m.Kind {
	case wire.REQ:
		c.handleDuplicateREQ()
	case wire.REP:
		c.handleREP(m)
	case wire.RTU:
		c.Heard(true)
	case wire.MRA:
		c.handleMRA(m)
	case wire.REJ:
		c.handleREJ(m)
	case wire.DREQ:
		c.handleDREQ(m)
	case wire.DREP:
		if c.state == Disconnecting {
			c.close(EndedHere)
		}
	}
}

// handleDuplicateREQ answers a retransmitted REQ. Until the owner has decided, the answer is an
// MRA, which makes the peer wait longer (cm_dup_req_handler).
func (c *Conn) handleDuplicateREQ() {
	c.sendBudget = amplificationLimit
	switch c.state {
	case Requested:
		c.emit(wire.Message{Kind: wire.MRA, Subject: wire.AboutREQ})
	case Accepted, Closed:
		if c.unanswered.Kind != 0 { // the REP or the REJ
			c.emit(c.unanswered)
		}
	}
}

// handleREJ handles a rejection, or the answer to a Ping. The latter closes the connection only if
// it has both communication IDs and the transaction ID. Those are 128 random bits, which nobody
// can forge without seeing the connection's messages.
func (c *Conn) handleREJ(m *wire.Message) {
	switch {
	case c.state < Established:
		c.Peer = *m
		c.close(Rejected)
	case c.state != Established || m.Subject != wire.AboutOther || len(m.PrivateData) < guidSize:
	case m.LocalID != c.remoteID || m.TransactionID != c.transaction:
	case binary.BigEndian.Uint64(m.PrivateData) == c.Peer.GUID:
		c.close(Forgotten)
	default:
		c.close(Restarted)
	}
}

func (c *Conn) handleMRA(m *wire.Message) {
	c.retryDelay = max(c.retryDelay, maxRetryDelay/4) // our message has arrived, so retransmit less often
	c.addressValidated = true                         // only our messages gave the peer our communication ID
	if c.state == Established && m.Subject == wire.AboutOther {
		c.emit(wire.Message{Kind: wire.RTU})
	}
}

// handleREP handles a REP. A duplicate gets an MRA while the owner has not decided, and the RTU
// again afterwards (cm_dup_rep_handler).
func (c *Conn) handleREP(m *wire.Message) {
	switch c.state {
	case Requesting:
		c.Peer, c.remoteID = *m, m.LocalID
		c.enter(Replied)
	case Replied:
		c.emit(wire.Message{Kind: wire.MRA, Subject: wire.AboutREP})
	case Established:
		c.emit(wire.Message{Kind: wire.RTU}) // the first was lost
	}
}

// handleDREQ answers a DREQ with a DREP. One that names another queue pair is ignored
// (cm_dreq_handler).
func (c *Conn) handleDREQ(m *wire.Message) {
	if m.QP != c.localQP || c.state == Requested {
		return
	}
	drep, _ := AnswerStray(m, 0)
	c.send(&drep)
	switch {
	case c.state == Disconnecting: // both ends at once
		c.close(EndedHere)
	case c.state == Closed:
	case c.Peer.Extension.Present() && len(m.PrivateData) > 0 && m.PrivateData[0]&cutShortFlag != 0:
		c.close(CutShort)
	default:
		c.close(Disconnected)
	}
}

const guidSize = 8

// AnswerStray returns the answer, if any, to a message for no known connection or listener. The
// answer to a Ping carries guid, which identifies this process, so the peer can tell a restart
// from a lost DREQ.
func AnswerStray(m *wire.Message, guid uint64) (answer wire.Message, ok bool) {
	answer = wire.Message{TransactionID: m.TransactionID, LocalID: m.RemoteID, RemoteID: m.LocalID}
	switch m.Kind {
	case wire.REQ:
		answer.Kind, answer.Subject, answer.Reason = wire.REJ, wire.AboutREQ, wire.ReasonNoService
	case wire.REP:
		answer.Kind, answer.Subject, answer.Reason = wire.REJ, wire.AboutREP, wire.ReasonInvalidCommID
	case wire.DREQ:
		answer.Kind = wire.DREP // the connection is already closed, so our first DREP was lost
	case wire.MRA:
		if m.Subject != wire.AboutOther {
			return answer, false
		}
		answer.Kind, answer.Subject, answer.Reason = wire.REJ, wire.AboutOther, wire.ReasonInvalidCommID
		answer.PrivateData = binary.BigEndian.AppendUint64(nil, guid)
	default:
		return answer, false
	}
	return answer, true
}

// Deadline returns when Expire must next be called.
func (c *Conn) Deadline() mono.Time {
	if c.state == Disconnecting {
		return min(c.retryAt, c.giveUpAt)
	}
	return c.retryAt
}

// Expire retransmits the unanswered message or gives up on a DREQ, if either is due.
func (c *Conn) Expire(now mono.Time) {
	switch {
	case c.state == Disconnecting && now >= c.giveUpAt:
		c.close(Unconfirmed)
	case now >= c.retryAt:
		c.sendUntilAnswered(now, c.unanswered, min(2*c.retryDelay, maxRetryDelay))
	}
}

func (c *Conn) sendUntilAnswered(now mono.Time, m wire.Message, delay time.Duration) {
	c.unanswered, c.retryDelay, c.retryAt = m, delay, now.Add(delay)
	c.emit(m)
}

func (c *Conn) emit(m wire.Message) {
	if !c.addressValidated {
		if c.sendBudget == 0 {
			return
		}
		c.sendBudget--
	}
	m.TransactionID, m.LocalID, m.RemoteID = c.transaction, c.localID, c.remoteID
	c.send(&m)
}

// enter changes to state s and stops retransmitting.
func (c *Conn) enter(s State) { c.state, c.unanswered, c.retryAt = s, wire.Message{}, mono.Never }

func (c *Conn) close(ending Ending) {
	c.enter(Closed)
	c.ending = ending
}
