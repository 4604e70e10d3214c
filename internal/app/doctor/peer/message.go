// Package peer finds out why RDMA does not work between two machines.
//
// [Diagnose] opens a session with a [Responder], on TCP or else on RDMA. Each end
// describes itself, sends probes from the UDP ports that RDMA uses, and counts the
// other's. Real RDMA comes last. All of that makes an observation, which is plain
// data, and the files judge*.go draw the conclusions.
package peer

import (
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/host"
)

const (
	// Magic starts a TCP session, and the private data of an RDMA connection.
	Magic   = "\x89VRBPEER"
	version = 1
	// maxMessage fits the smallest buffer of an RDMA connection. Real messages are
	// below 1,200 bytes, so that they cross a path that drops full packets.
	maxMessage = 4096
)

// A token is a session's secret. It marks its probes and its round trips.
type token [8]byte

// A request is a client's message, in JSON. It has one field, and the first is a hello.
type request struct {
	Hello *hello  `json:"hello,omitempty"`
	Send  *volley `json:"send,omitempty"`
	Count *query  `json:"count,omitempty"`
	// Review asks what the server noticed of the round trips.
	Review bool `json:"review,omitempty"`
}

// A reply has the field that answers the request, or a refusal, which ends the session.
type reply struct {
	Refusal string   `json:"refusal,omitempty"`
	Welcome *welcome `json:"welcome,omitempty"`
	Sent    *receipt `json:"sent,omitempty"`
	Tally   *tally   `json:"tally,omitempty"`
	Review  *review  `json:"review,omitempty"`
}

type hello struct {
	Version int `json:"version"`
	// Dialed lets the server say whether it is behind NAT, and not what its address is.
	Dialed netip.AddrPort `json:"dialed"`
	// Port is the client's own for the direct form.
	Port uint16 `json:"port"`
	// HasDevice asks for RDMA ports other than the one that has the dialed address.
	HasDevice bool `json:"has_device"`
}

type welcome struct {
	Token     token      `json:"token"`
	Seen      netip.Addr `json:"seen"` // the client's address, as it arrived
	Forwarded bool       `json:"forwarded,omitempty"`
	End       end        `json:"end"`
}

// A form is one of the soft provider's two wires on UDP, and stands for its port.
type form uint8

const (
	direct form = iota
	roce
	forms
)

const rocePort = host.RoCEPort

// A volley is probes to send. It names no address: they go to the session's other end.
type volley struct {
	Form   form    `json:"form"`
	Probes []probe `json:"probes"`
	Copies int     `json:"copies"`
	// Aside sends from a spare port. From the real one, they would open a stateful
	// firewall to the other end, and hide the fault for minutes.
	Aside bool `json:"aside,omitempty"`
}

// A receipt says what the sender's own system refused.
type receipt struct {
	Blocked bool `json:"blocked,omitempty"` // by its firewall
	TooBig  bool `json:"too_big,omitempty"` // for its route, perhaps after a router said so
}

// A query asks for the tally once each of Kinds has arrived Want times, or Wait is over.
type query struct {
	Form  form          `json:"form"`
	Kinds []kind        `json:"kinds"`
	Want  int           `json:"want"`
	Wait  time.Duration `json:"wait_ns"`
}

// A tally is the probes that have arrived on one port.
type tally struct {
	Counts [kinds]int     `json:"counts"`
	TOS    [kinds]uint8   `json:"tos"`  // of the latest of each kind
	From   netip.AddrPort `json:"from"` // of the latest
}

type review struct {
	// Requests says, for each round trip, whether its connection request arrived.
	Requests [trips]bool `json:"requests"`
	Errors   errorCounts `json:"errors"` // since the hello
}
