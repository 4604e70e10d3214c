package bulk

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/bulkport"
)

const version = 1

var magic = [5]byte([]byte(bulkport.Magic))

// A hello is the private data of a connection, in both directions. PROTOCOL.md has the protocol.
type hello struct {
	Magic   [5]byte
	Version uint8
	Joins   bool  // the connection is not the session's first
	Link    uint8 // the dialer's number for the link
	Engine  uint64
	Session uint64   // the dialer's secret, which admits its further connections
	Token   uint64   // by which the other end can have this end close the connection
	Ticket  [16]byte // the dialer's; zeros in the answer
}

func (e *Engine) newHello() hello {
	return hello{Magic: magic, Version: version, Engine: e.id, Token: newID()}
}

func (h hello) bytes() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, h) // its size is fixed
	return data
}

func parseHello(data []byte) (h hello, err error) {
	switch _, err := binary.Decode(data, binary.BigEndian, &h); {
	case err != nil || h.Magic != magic || h.Link >= maxLinks:
		return h, fmt.Errorf("%w: the other end is not a bulk engine", verbena.ErrProtocol)
	case h.Version != version:
		return h, fmt.Errorf("%w: the ends speak versions %d and %d of the bulk protocol; upgrade the older one",
			verbena.ErrProtocol, version, h.Version)
	}
	return h, nil
}

// noSession is a listener's reason for refusing to join a connection to a session. With the
// engine's ID, the dialer can tell whether that has restarted.
const noSession = "no such session in engine %x"

const wrongTicket = "the two ends have different tickets"

// A prepared is what the Setup hook keeps with a connection.
type prepared struct {
	token   uint64
	mailbox *mailbox
}

// prepare is the part of the Setup hook that both ends share.
func prepare(c conn, own hello) error {
	box, err := openMailbox(c)
	if err != nil {
		return err
	}
	c.SetValue(prepared{own.Token, box})
	return c.SetPrivateData(own.bytes())
}
