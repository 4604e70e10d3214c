package udp

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// gsoSegments is the limit of every kernel with GSO; some allow more.
const gsoSegments = 64

// OnDescriptor is told of each socket that has opened or is about to close, for a process
// that may fork without exec. It can be set only before the first one opens.
var OnDescriptor = func(int, bool) {}

// A linuxSocket calls the kernel directly. Its descriptor stays out of Go's
// netpoller, where each arrival would wake a thread and double the latency.
type linuxSocket struct {
	addr     netip.AddrPort
	caps     Caps
	wildcard bool
	zones    zoneCache
	tos      defaultTOS
	out      sendBatch
	in       receiveBatch

	poller atomic.Pointer[epollPoller]
	armed  bool        // guarded by the poller's mu
	full   atomic.Bool // the latest Send returned ErrFull, and no Wait has seen room since
	// errorsQueued says that the socket's error queue may hold something. Until that
	// is read, the socket stays ready.
	errorsQueued atomic.Bool

	mu    sync.Mutex // keeps ReceiveQueue and Poller.Add off a descriptor that Close has released
	fd    int        // -1 once closed
	drops dropCount
}

// An mmsghdr is one entry of sendmmsg or recvmmsg.
type mmsghdr struct {
	unix.Msghdr
	size uint32
}

func newDescriptor(is6 bool) (int, error) {
	family := unix.AF_INET
	if is6 {
		family = unix.AF_INET6
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.IPPROTO_UDP)
	return fd, os.NewSyscallError("socket", err)
}

func openNative(addr netip.AddrPort, cfg Config) (Socket, error) {
	s, err := openLinux(addr, cfg, false)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func openLinux(addr netip.AddrPort, cfg Config, reusePort bool) (*linuxSocket, error) {
	fd, err := newDescriptor(addr.Addr().Is6())
	if err != nil {
		return nil, err
	}
	s := &linuxSocket{fd: fd, wildcard: addr.Addr().IsUnspecified()}
	if err = s.configure(addr.Addr().Is6(), cfg); err == nil && reusePort {
		err = s.reusePort()
	}
	if err == nil {
		dropNonLoopback(fd, addr.Addr())
		err = s.bind(addr)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	OnDescriptor(fd, true)
	return s, nil
}

func (s *linuxSocket) configure(is6 bool, cfg Config) error {
	granted, err := prepare(s.fd, is6, cfg.bufferSize())
	if err != nil {
		return err
	}
	s.caps = Caps{MaxSegments: 1, KnownHeader: true, ReceiveBuffer: granted, SeesTOS: reportTOS(s.fd, is6), NoECN: cfg.NoECN}
	s.caps.BufferLimited = cfg.limitedBy(granted)
	// Probe by reading: setting the option would segment every send.
	if _, err := unix.GetsockoptInt(s.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT); err == nil && !cfg.NoGSO {
		s.caps.MaxSegments = gsoSegments
	}
	gro := !cfg.NoGRO && setOption(s.fd, unix.IPPROTO_UDP, unix.UDP_GRO, 1) == nil
	s.in.init(gro)
	s.out.init()
	if cfg.Refusals {
		_ = reportICMP(s.fd, is6) // a sandbox may lack it, and timeouts still work
	}

	level, packetInfo := unix.IPPROTO_IP, unix.IP_PKTINFO
	if is6 {
		level, packetInfo = unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO
		if err := setOption(s.fd, level, unix.IPV6_V6ONLY, 1); err != nil {
			return err
		}
	}
	if s.wildcard {
		return setOption(s.fd, level, packetInfo, 1)
	}
	return nil
}

func (s *linuxSocket) bind(addr netip.AddrPort) (err error) {
	var sa sockaddr
	if err := sa.set(addr, &s.zones); err != nil {
		return err
	}
	if err := sa.call(unix.SYS_BIND, s.fd); err != nil {
		return os.NewSyscallError("bind", err)
	}
	s.addr, err = boundAddr(s.fd, &s.zones)
	return err
}

func (s *linuxSocket) Addr() netip.AddrPort { return s.addr }
func (s *linuxSocket) Caps() Caps           { return s.caps }

func (s *linuxSocket) ReceiveQueue() (queued int, drops uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queued = s.drops.update(s.fd)
	return queued, uint64(s.drops)
}

func (s *linuxSocket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		return net.ErrClosed
	}
	if p := s.poller.Load(); p != nil {
		p.Remove(s)
	}
	s.drops.update(s.fd)
	OnDescriptor(s.fd, false)
	err := unix.Close(s.fd)
	s.fd = -1
	return os.NewSyscallError("close", err)
}

func (s *linuxSocket) reusePort() error {
	return setOption(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
}

// extendGroup adds sockets beside a bound one until there are n, or the system
// will give no more. That one bound without SO_REUSEPORT, so a second process
// that does the same finds the port taken, rather than joining the group.
func extendGroup(group []Socket, cfg Config, n int) []Socket {
	first, ok := group[0].(*linuxSocket)
	if !ok || n < 2 || first.reusePort() != nil {
		return group
	}
	for len(group) < n {
		s, err := openLinux(first.addr, cfg, true)
		if err != nil {
			break
		}
		group = append(group, s)
	}
	return group
}

// A sockaddr is a sockaddr_in or a sockaddr_in6.
type sockaddr [unix.SizeofSockaddrInet6]byte

const (
	sockaddrPort  = unsafe.Offsetof(unix.RawSockaddrInet4{}.Port)
	sockaddrIPv4  = unsafe.Offsetof(unix.RawSockaddrInet4{}.Addr)
	sockaddrIPv6  = unsafe.Offsetof(unix.RawSockaddrInet6{}.Addr)
	sockaddrScope = unsafe.Offsetof(unix.RawSockaddrInet6{}.Scope_id)
)

func (sa *sockaddr) is6() bool { return binary.NativeEndian.Uint16(sa[:]) == unix.AF_INET6 }

func (sa *sockaddr) size() uint32 {
	if sa.is6() {
		return unix.SizeofSockaddrInet6
	}
	return unix.SizeofSockaddrInet4
}

func (sa *sockaddr) set(addr netip.AddrPort, zones *zoneCache) error {
	ip := addr.Addr()
	binary.BigEndian.PutUint16(sa[sockaddrPort:], addr.Port())
	if ip.Is4() {
		binary.NativeEndian.PutUint16(sa[:], unix.AF_INET)
		*(*[4]byte)(sa[sockaddrIPv4:]) = ip.As4()
		return nil
	}
	index, err := zones.indexOf(ip)
	binary.NativeEndian.PutUint16(sa[:], unix.AF_INET6)
	*(*[16]byte)(sa[sockaddrIPv6:]) = ip.As16()
	binary.NativeEndian.PutUint32(sa[sockaddrScope:], index)
	return err
}

func (sa *sockaddr) addrPort(zones *zoneCache) netip.AddrPort {
	port := binary.BigEndian.Uint16(sa[sockaddrPort:])
	if !sa.is6() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sa[sockaddrIPv4:])), port)
	}
	ip := netip.AddrFrom16([16]byte(sa[sockaddrIPv6:]))
	return netip.AddrPortFrom(zones.attach(ip, binary.NativeEndian.Uint32(sa[sockaddrScope:])), port)
}

// call binds or connects fd to sa.
func (sa *sockaddr) call(trap uintptr, fd int) error {
	if _, _, errno := unix.Syscall(trap, uintptr(fd), uintptr(unsafe.Pointer(sa)), uintptr(sa.size())); errno != 0 {
		return errno
	}
	return nil
}

func boundAddr(fd int, zones *zoneCache) (netip.AddrPort, error) {
	var sa sockaddr
	size := uint32(len(sa))
	_, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size)))
	if errno != 0 {
		return netip.AddrPort{}, os.NewSyscallError("getsockname", errno)
	}
	return sa.addrPort(zones), nil
}
