package udp

import (
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

func (s *portableSocket) Send(trains []Train) (int, error) {
	s.renewPatience()
	for i := range trains {
		if err := s.sendDatagram(&trains[i]); err != nil {
			s.zones = zoneCache{} // the interface may have come back under another index
			return i, sendError(trains[i].Dst, explain(err))
		}
	}
	return len(trains), nil
}

func (s *portableSocket) sendDatagram(t *Train) error {
	if err := t.check(s.addr.Addr(), t.size(), s.caps.MaxSegments); err != nil {
		return err
	}
	var control []byte
	if s.packetInfo && t.Src.IsValid() && !t.Src.IsUnspecified() {
		index, err := s.zones.indexOf(t.Src)
		if err != nil {
			return err
		}
		control = s.source.controlFor(t.Src, index)
	}
	s.setTOS(t.TOS)
	data, err := t.joined(&s.scratch)
	if err != nil {
		return err
	}
	_, _, err = s.conn.WriteMsgUDPAddrPort(data, control, t.Dst)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// The deadline also passes while a goroutine waits for a CPU, and
		// package net then does not even try.
		s.renewPatience()
		_, _, err = s.conn.WriteMsgUDPAddrPort(data, control, t.Dst)
	}
	return err
}

// A sourceChoice keeps the last control message, as making one allocates.
type sourceChoice struct {
	src     netip.Addr
	index   uint32
	control []byte
}

func (c *sourceChoice) controlFor(src netip.Addr, index uint32) []byte {
	if src != c.src || index != c.index {
		*c = sourceChoice{src, index, sourceControl(src, index)}
	}
	return c.control
}

func (s *portableSocket) renewPatience() {
	_ = s.conn.SetWriteDeadline(time.Now().Add(sendPatience)) // the write reports a closed socket
}

// setTOS uses the socket option, as every system frames the control message
// differently. Where it is refused, an unmarked datagram is better than none.
func (s *portableSocket) setTOS(tos byte) {
	if tos == s.tos {
		return
	}
	s.tos = tos
	if s.addr.Addr().Is6() {
		_ = ipv6.NewConn(s.conn).SetTrafficClass(int(tos))
	} else {
		_ = ipv4.NewConn(s.conn).SetTOS(int(tos))
	}
}
