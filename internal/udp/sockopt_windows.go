package udp

import (
	"encoding/binary"
	"math/bits"
	"net"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

type descriptor = windows.Handle

const predictsIPv4Header = false

// From ws2ipdef.h and winsock2.h; x/sys lacks them.
const (
	optionDontFragment  = 14 // IP_DONTFRAGMENT and IPV6_DONTFRAG alike
	optionExclusiveAddr = ^windows.SO_REUSEADDR
)

// prepare sets what every data socket needs before it is bound, and returns
// the granted receive buffer.
func prepare(fd windows.Handle, is6 bool, buffer int) (granted int, err error) {
	if err := forbidFragments(fd, is6); err != nil {
		return 0, err
	}
	// Otherwise a bind to one address takes traffic from a wildcard socket.
	if err := windows.SetsockoptInt(fd, windows.SOL_SOCKET, optionExclusiveAddr, 1); err != nil {
		return 0, os.NewSyscallError("setsockopt", err)
	}
	if err := setNonblocking(fd); err != nil {
		return 0, err
	}
	// A refusal leaves the default size, which is then what we report.
	_ = windows.SetsockoptInt(fd, windows.SOL_SOCKET, windows.SO_SNDBUF, buffer)
	_ = windows.SetsockoptInt(fd, windows.SOL_SOCKET, windows.SO_RCVBUF, buffer)
	granted, err = windows.GetsockoptInt(fd, windows.SOL_SOCKET, windows.SO_RCVBUF)
	return granted, os.NewSyscallError("getsockopt", err)
}

func ipLevel(is6 bool) int {
	if is6 {
		return windows.IPPROTO_IPV6
	}
	return windows.IPPROTO_IP
}

func forbidFragments(fd windows.Handle, is6 bool) error {
	return os.NewSyscallError("setsockopt", windows.SetsockoptInt(fd, ipLevel(is6), optionDontFragment, 1))
}

// reportICMP undoes package net, which turns these reports off on every UDP socket.
func reportICMP(fd windows.Handle, _ bool) error {
	var returned uint32
	on := uint32(1)
	for _, code := range []uint32{windows.SIO_UDP_CONNRESET, windows.SIO_UDP_NETRESET} {
		// Wine lacks them; a knock then merely times out.
		_ = windows.WSAIoctl(fd, code, (*byte)(unsafe.Pointer(&on)), uint32(unsafe.Sizeof(on)), nil, 0, &returned, nil, 0)
	}
	return nil
}

func kernelQueue(windows.Handle) (queued int, drops uint32, ok bool) { return 0, 0, false }

// In both families, packet info is an address and then an interface index.
const indexSize = 4

func packetInfoKind(is6 bool) cmsgKind {
	if is6 {
		return cmsgKind{windows.IPPROTO_IPV6, windows.IPV6_PKTINFO}
	}
	return cmsgKind{windows.IPPROTO_IP, windows.IP_PKTINFO}
}

func enablePacketInfo(conn *net.UDPConn, is6 bool) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	kind := packetInfoKind(is6)
	return withDescriptor(raw, func(fd windows.Handle) error {
		return windows.SetsockoptInt(fd, int(kind.level), int(kind.typ), 1)
	})
}

func sourceControl(src netip.Addr, index uint32) []byte {
	ip := src.AsSlice()
	control, data := addCmsg(make([]byte, 0, controlSize), packetInfoKind(src.Is6()), len(ip)+indexSize)
	copy(data, ip)
	binary.NativeEndian.PutUint32(data[len(ip):], index)
	return control
}

// parseDestination returns the zero Addr if control names none.
func parseDestination(control []byte, is6 bool) (dst netip.Addr, index uint32) {
	size := net.IPv4len
	if is6 {
		size = net.IPv6len
	}
	for {
		kind, data, rest, ok := cutCmsg(control)
		if !ok {
			return dst, 0
		}
		if kind == packetInfoKind(is6) && len(data) >= size+indexSize {
			dst, _ = netip.AddrFromSlice(data[:size])
			return dst, binary.NativeEndian.Uint32(data[size:])
		}
		control = rest
	}
}

// setNonblocking affects only calls that are not overlapped, and so not package net's.
func setNonblocking(fd descriptor) error {
	const fionbio = 0x8004667e // winsock2.h
	var returned uint32
	on := uint32(1)
	return os.NewSyscallError("WSAIoctl",
		windows.WSAIoctl(fd, fionbio, (*byte)(unsafe.Pointer(&on)), uint32(unsafe.Sizeof(on)), nil, 0, &returned, nil, 0))
}

// A sendTarget is an address in the system's form, kept so that a send allocates nothing.
type sendTarget struct {
	address syscall.RawSockaddrAny
	message windows.WSAMsg
	buffer  windows.WSABuf
	sent    uint32
}

func (d *sendTarget) set(to netip.AddrPort, zone uint32) {
	port := bits.ReverseBytes16(to.Port()) // every Windows is little-endian
	if ip := to.Addr(); ip.Is4() {
		four := (*windows.RawSockaddrInet4)(unsafe.Pointer(&d.address))
		*four = windows.RawSockaddrInet4{Family: windows.AF_INET, Port: port, Addr: ip.As4()}
		d.message.Namelen = int32(unsafe.Sizeof(*four))
	} else {
		six := (*windows.RawSockaddrInet6)(unsafe.Pointer(&d.address))
		*six = windows.RawSockaddrInet6{Family: windows.AF_INET6, Port: port, Addr: ip.As16(), Scope_id: zone}
		d.message.Namelen = int32(unsafe.Sizeof(*six))
	}
}

// send is not overlapped, so it fails with WSAEWOULDBLOCK rather than wait for room.
func (d *sendTarget) send(fd descriptor, data, control []byte) error {
	d.buffer = windows.WSABuf{Len: uint32(len(data)), Buf: unsafe.SliceData(data)}
	d.message.Name, d.message.Buffers, d.message.BufferCount = &d.address, &d.buffer, 1
	d.message.Control = windows.WSABuf{Len: uint32(len(control)), Buf: unsafe.SliceData(control)}
	err := windows.WSASendMsg(fd, &d.message, 0, &d.sent, nil, nil)
	d.buffer.Buf = nil
	return err
}

const errNoBuffers, errWouldBlock = windows.WSAENOBUFS, windows.WSAEWOULDBLOCK

// An exclusive holder, or a range that Hyper-V reserved, shows as WSAEACCES.
func isPortTaken(errno syscall.Errno) bool {
	return errno == windows.WSAEADDRINUSE || errno == windows.WSAEACCES
}

// errnoMeaning interprets an error from connecting, sending or receiving.
// Overlapped calls may give the Win32 code in place of the Winsock one.
func errnoMeaning(errno syscall.Errno) error {
	switch errno {
	case windows.WSAEMSGSIZE, windows.ERROR_MORE_DATA:
		return ErrTooBig
	case windows.WSAECONNRESET, windows.WSAECONNREFUSED, windows.ERROR_PORT_UNREACHABLE:
		return ErrRefused
	case windows.WSAEACCES:
		return ErrBlocked
	case windows.WSAEHOSTUNREACH, windows.WSAENETUNREACH, windows.WSAEHOSTDOWN, windows.WSAENETDOWN,
		windows.WSAENETRESET, windows.ERROR_HOST_UNREACHABLE, windows.ERROR_NETWORK_UNREACHABLE:
		return ErrUnreachable
	}
	return nil
}

func reportTOS(descriptor, bool) bool { return false }
func parseTOS([]byte) byte            { return 0 }
