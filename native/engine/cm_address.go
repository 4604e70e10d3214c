//go:build native

package main

// #include <rdma/rdma_cma.h>
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/soft/connect"
)

const (
	cmPKey     = 0xffff
	cmHopLimit = 64
)

// readAddress returns a sockaddr's address, unmapped, and whether it was mapped.
func readAddress(c *C.struct_sockaddr) (addr netip.AddrPort, mapped bool, err error) {
	var ip netip.Addr
	switch {
	case c == nil:
		return addr, false, invalid("the address is NULL")
	case c.sa_family == syscall.AF_INET:
		ip = netip.AddrFrom4((*syscall.RawSockaddrInet4)(unsafe.Pointer(c)).Addr)
	case c.sa_family == syscall.AF_INET6:
		in6 := (*syscall.RawSockaddrInet6)(unsafe.Pointer(c))
		if ip = netip.AddrFrom16(in6.Addr); ip.IsLinkLocalUnicast() && !ip.Is4In6() {
			link, err := net.InterfaceByIndex(int(in6.Scope_id))
			if err != nil {
				return addr, false, invalid("%v needs an interface in sin6_scope_id", ip)
			}
			ip = ip.WithZone(link.Name)
		}
	case c.sa_family == C.AF_IB:
		return addr, false, unsupported("AF_IB")
	default:
		return addr, false, invalid("address family %d is not AF_INET or AF_INET6", c.sa_family)
	}
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(portIn(unsafe.Pointer(c)))), ip.Is4In6(), nil
}

// portIn returns the port of either family's sockaddr.
func portIn(sockaddr unsafe.Pointer) []byte { return (*[4]byte)(sockaddr)[2:] }

// writeAddress fills a sockaddr_storage, and the GID that goes with it.
func (id *cmID) writeAddress(storage unsafe.Pointer, gid *C.union_ibv_gid, addr netip.AddrPort) {
	ip := addr.Addr()
	if ip.Is4() && !id.mapped {
		*(*syscall.RawSockaddrInet4)(storage) = syscall.RawSockaddrInet4{Family: syscall.AF_INET, Addr: ip.As4()}
	} else {
		*(*syscall.RawSockaddrInet6)(storage) = syscall.RawSockaddrInet6{
			Family: syscall.AF_INET6, Addr: ip.As16(), Scope_id: scopeOf(ip.Zone()),
		}
	}
	binary.BigEndian.PutUint16(portIn(storage), addr.Port())
	if !ip.IsUnspecified() {
		*gid = ip.As16()
	}
}

func scopeOf(zone string) uint32 {
	if zone == "" {
		return 0
	}
	if link, err := net.InterfaceByName(zone); err == nil {
		return uint32(link.Index)
	}
	index, _ := strconv.ParseUint(zone, 10, 32)
	return uint32(index)
}

func (id *cmID) gids() *C.struct_rdma_ib_addr {
	return (*C.struct_rdma_ib_addr)(unsafe.Pointer(&id.c.id.route.addr.addr))
}

// bindDevice gives the id its address, and the device that has it.
func (id *cmID) bindDevice(addr netip.AddrPort) error {
	ip := addr.Addr()
	if ip.Is4() && ip.IsLoopback() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1}) // the only one of them that is a GID
	}
	d, index, err := deviceWith(ip)
	if err != nil {
		return err
	}
	id.c.device, id.gidIndex, id.mtu = d.c, index, d.Port().MTU
	id.c.id.port_num, id.gids().pkey = onlyPort, cmPKey
	id.setLocal(addr)
	return nil
}

func (id *cmID) setLocal(addr netip.AddrPort) {
	id.local = addr
	id.writeAddress(unsafe.Pointer(&id.c.id.route.addr), &id.gids().sgid, addr)
}

func (id *cmID) setRemote(addr netip.AddrPort) {
	id.remote = addr
	id.writeAddress(unsafe.Add(unsafe.Pointer(&id.c.id.route.addr), C.sizeof_struct_sockaddr_storage), &id.gids().dgid, addr)
}

//export verbenaBindAddr
func verbenaBindAddr(c *C.struct_rdma_cm_id, address *C.struct_sockaddr) C.int {
	return onID("rdma_bind_addr", c, func(id *cmID) error {
		addr, mapped, err := readAddress(address)
		if err != nil {
			return err
		}
		if id.state != idle {
			return invalid("the id is bound already")
		}
		id.mapped = mapped
		return id.bind(addr)
	})
}

func (id *cmID) bind(addr netip.AddrPort) error {
	if err := startDevice(); err != nil {
		return err
	}
	listener, err := theManager.Bind(addr, id.options)
	if err != nil {
		return err
	}
	// As in Linux, loopback chooses no device yet. libfabric binds to it to mean "any".
	if ip := addr.Addr(); ip.IsUnspecified() || ip.IsLoopback() {
		id.setLocal(listener.Addr())
	} else if err := id.bindDevice(listener.Addr()); err != nil {
		listener.Close()
		return err
	}
	id.state, id.listener, id.anyPort = bound, listener, addr.Port() == 0
	return nil
}

// rebind applies an option that was set after rdma_bind_addr.
func (id *cmID) rebind() error {
	if id.state != bound {
		return nil
	}
	id.unbind()
	id.state = idle
	return id.bind(id.local)
}

func (id *cmID) unbind() {
	if id.listener != nil {
		id.listener.Close()
		id.listener = nil
	}
	if id.stopListening != nil {
		id.stopListening()
	}
}

//export verbenaResolveAddr
func verbenaResolveAddr(c *C.struct_rdma_cm_id, source, destination *C.struct_sockaddr) C.int {
	return onID("rdma_resolve_addr", c, func(id *cmID) error {
		remote, mapped, err := readAddress(destination)
		if err != nil {
			return err
		}
		if id.state > bound {
			return invalid("the id is listening or resolved already")
		}
		if id.mapped = mapped; id.state == idle && source != nil && source.sa_family != syscall.AF_UNSPEC {
			local, _, err := readAddress(source)
			if err == nil {
				err = id.bind(local)
			}
			if err != nil {
				return err
			}
		}
		return id.resolve(remote)
	})
}

func (id *cmID) resolve(remote netip.AddrPort) error {
	ip, port := id.local.Addr(), id.local.Port()
	eitherVersion := id.mapped && ip.IsUnspecified()
	if id.state == bound && ip.Is4() != remote.Addr().Is4() && !eitherVersion {
		return invalid("%v cannot reach %v, which is of the other IP version", ip, remote.Addr())
	}
	if id.options.Datagrams && remote.Addr().IsMulticast() {
		return unsupported("a multicast address, for rdma_join_multicast")
	}
	if err := startDevice(); err != nil {
		return err
	}
	path, err := theManager.Resolve(remote, id.options.Options)
	if err != nil {
		if _, ok := errors.AsType[syscall.Errno](err); !ok {
			err = fmt.Errorf("%w%.0w", err, syscall.ENETUNREACH)
		}
		return err
	}
	if id.state == idle || ip.IsUnspecified() {
		ip = path.Local.Addr()
	}
	// A dialer's port is only a name: its packets leave by a socket that all dialers share.
	if id.state == idle {
		const firstEphemeral, ephemeralPorts = 32768, 28232
		port = uint16(firstEphemeral + rand.N(ephemeralPorts))
	}
	if err := id.bindDevice(netip.AddrPortFrom(ip, port)); err != nil {
		return err
	}
	if id.anyPort {
		id.unbind()
	}
	id.setRemote(path.Remote)
	id.state, id.mtu = addressResolved, min(id.mtu, path.MTU)
	id.post(cmEvent{kind: C.RDMA_CM_EVENT_ADDR_RESOLVED})
	return nil
}

//export verbenaResolveRoute
func verbenaResolveRoute(c *C.struct_rdma_cm_id) C.int {
	return onID("rdma_resolve_route", c, func(id *cmID) error {
		if id.state != addressResolved {
			return invalid("it must follow rdma_resolve_addr, once")
		}
		id.state = routeResolved
		id.writePath(id.params)
		id.post(cmEvent{kind: C.RDMA_CM_EVENT_ROUTE_RESOLVED})
		return nil
	})
}

// writePath gives the id its path record, with the dialer's traffic class and ACK timeout.
func (id *cmID) writePath(dialer connect.ConnParams) {
	const exactly = 2
	path := (*C.struct_ibv_sa_path_rec)(allocate(C.sizeof_struct_ibv_sa_path_rec))
	path.sgid, path.dgid, path.pkey = id.gids().sgid, id.gids().dgid, cmPKey
	path.hop_limit, path.traffic_class, path.reversible, path.numb_path = cmHopLimit, C.uint8_t(dialer.TrafficClass), 1, 1
	path.mtu_selector, path.rate_selector, path.packet_life_time_selector = exactly, exactly, exactly
	path.mtu, path.packet_life_time = C.uint8_t(mtuCode(id.mtu)), C.uint8_t(max(dialer.AckTimeout, 1)-1)
	id.c.id.route.path_rec, id.c.id.route.num_paths = path, 1
}
