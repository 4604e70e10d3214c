package udp

import (
	"math/bits"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// setNonblocking affects only calls that are not overlapped, and so not package net's.
func setNonblocking(fd descriptor) error {
	const fionbio = 0x8004667e // winsock2.h
	var returned uint32
	on := uint32(1)
	return os.NewSyscallError("WSAIoctl",
		windows.WSAIoctl(fd, fionbio, (*byte)(unsafe.Pointer(&on)), uint32(unsafe.Sizeof(on)), nil, 0, &returned, nil, 0))
}

// A recipient is an address in the system's form, kept so that a send allocates nothing.
type recipient struct {
	address syscall.RawSockaddrAny
	message windows.WSAMsg
	buffer  windows.WSABuf
	sent    uint32
}

func (d *recipient) set(to netip.AddrPort, zone uint32) {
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
func (d *recipient) send(fd descriptor, data, control []byte) error {
	d.buffer = windows.WSABuf{Len: uint32(len(data)), Buf: unsafe.SliceData(data)}
	d.message.Name, d.message.Buffers, d.message.BufferCount = &d.address, &d.buffer, 1
	d.message.Control = windows.WSABuf{Len: uint32(len(control)), Buf: unsafe.SliceData(control)}
	err := windows.WSASendMsg(fd, &d.message, 0, &d.sent, nil, nil)
	d.buffer.Buf = nil
	return err
}
