package tcpshare

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
)

// listenOnFreeInterfaces returns a socket for each interface on which addr is free. siw binds its own
// to its interface (siw_create_listen), so ours must be bound too. That needs no privilege from Linux 5.7 on.
func listenOnFreeInterfaces(addr netip.AddrPort) (sockets []net.Listener) {
	interfaces, _ := net.Interfaces()
	for _, iface := range interfaces {
		socket, err := listenOn(addr, net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
			closed := raw.Control(func(fd uintptr) { err = syscall.BindToDevice(int(fd), iface.Name) })
			return errors.Join(closed, err)
		}})
		if err == nil {
			sockets = append(sockets, socket)
		}
	}
	return sockets
}
