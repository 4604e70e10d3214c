package cm

import (
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// Lookup is Dial for a SIDR REQ. The reply, whatever its status, becomes Peer and ends it as Answered.
func Lookup(now mono.Time, req wire.Message, send func(*wire.Message)) *Conn {
	req.Kind = wire.SIDRREQ
	return request(now, req, send)
}

func (c *Conn) handleSIDRREP(m *wire.Message) {
	if c.state == Requesting && m.Kind == wire.SIDRREP && m.TransactionID == c.transaction {
		c.Peer = *m
		c.close(Answered)
	}
}

// AnswerLookup returns rep, addressed as the reply to req. Only a success names a queue pair
// (cma_send_sidr_rep).
func AnswerLookup(req *wire.Message, rep wire.Message) wire.Message {
	rep.Kind, rep.TransactionID, rep.RemoteID, rep.ServiceID = wire.SIDRREP, req.TransactionID, req.LocalID, req.ServiceID
	if rep.Status != wire.SIDRSuccess {
		rep.QP, rep.QKey = 0, 0
	}
	return rep
}
