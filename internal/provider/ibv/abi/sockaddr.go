//go:build linux && (amd64 || arm64)

package abi

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Sockaddr is C's struct sockaddr_storage.
type Sockaddr [128]byte

// NewSockaddr returns addr as C has it.
func NewSockaddr(addr netip.AddrPort) *Sockaddr {
	s := new(Sockaddr)
	if ip := addr.Addr(); ip.Is4() {
		*s.inet4() = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: ip.As4()}
	} else {
		*s.inet6() = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: ip.As16(), Scope_id: zoneIndex(ip.Zone())}
	}
	binary.BigEndian.PutUint16(s.port(), addr.Port())
	return s
}

func (s *Sockaddr) inet4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(s))
}

func (s *Sockaddr) inet6() *unix.RawSockaddrInet6 {
	return (*unix.RawSockaddrInet6)(unsafe.Pointer(s))
}

// port lies in the same place for both families.
func (s *Sockaddr) port() []byte { return s[unsafe.Offsetof(s.inet4().Port):] }

// AddrPort is the inverse of NewSockaddr.
func (s *Sockaddr) AddrPort() netip.AddrPort {
	ip := netip.AddrFrom4(s.inet4().Addr)
	if in6 := s.inet6(); in6.Family == unix.AF_INET6 {
		if ip = netip.AddrFrom16(in6.Addr).Unmap(); ip.IsLinkLocalUnicast() {
			ip = ip.WithZone(zoneName(in6.Scope_id))
		}
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(s.port()))
}

func zoneIndex(zone string) uint32 {
	if iface, err := net.InterfaceByName(zone); err == nil {
		return uint32(iface.Index)
	}
	index, _ := strconv.ParseUint(zone, 10, 32)
	return uint32(index)
}

func zoneName(index uint32) string {
	if iface, err := net.InterfaceByIndex(int(index)); err == nil {
		return iface.Name
	}
	return ""
}
