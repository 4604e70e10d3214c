//go:build unix

package udp

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// A recipient is an address in the system's form, kept so that a send allocates nothing.
type recipient struct {
	four    unix.SockaddrInet4
	six     unix.SockaddrInet6
	current unix.Sockaddr
}

func (d *recipient) set(to netip.AddrPort, zone uint32) {
	if ip := to.Addr(); ip.Is4() {
		d.four.Addr, d.four.Port, d.current = ip.As4(), int(to.Port()), &d.four
	} else {
		d.six.Addr, d.six.Port, d.six.ZoneId, d.current = ip.As16(), int(to.Port()), zone, &d.six
	}
}

// send does not block, as package net has made the descriptor non-blocking.
func (d *recipient) send(fd descriptor, data, control []byte) error {
	return unix.Sendmsg(fd, data, control, d.current, 0)
}
