package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
)

const (
	defaultBuffer = 4 << 20
	// maxBuffer still fits a C int after Linux doubles it.
	maxBuffer = 1<<30 - 1
	// jumboSize holds any datagram of a 9000-byte link. Without GRO, longer ones are dropped.
	jumboSize = 9 << 10
)

// Open binds a socket to addr, for that address's family only. Port 0 picks a free port.
func Open(addr netip.AddrPort, cfg Config) (Socket, error) {
	s, err := open(addr, cfg)
	if errno, ok := errors.AsType[syscall.Errno](err); ok && isPortTaken(errno) {
		err = fmt.Errorf("%w (%w)", ErrInUse, errno)
	}
	if err != nil {
		return nil, fmt.Errorf("open UDP %v: %w", addr, err)
	}
	return s, nil
}

func (cfg Config) bufferSize() int {
	if cfg.Buffer <= 0 {
		return defaultBuffer
	}
	return min(cfg.Buffer, maxBuffer)
}

// OpenGroup is like Open, but returns up to n sockets at the one address where
// the system can. Each sender's datagrams all go to the same one, for as long as
// none is closed.
func OpenGroup(addr netip.AddrPort, cfg Config, n int) ([]Socket, error) {
	first, err := Open(addr, cfg)
	if err != nil {
		return nil, err
	}
	return extendGroup([]Socket{first}, cfg, n), nil
}

func open(addr netip.AddrPort, cfg Config) (Socket, error) {
	ip, err := canonical(addr.Addr())
	if err != nil {
		return nil, err
	}
	addr = netip.AddrPortFrom(ip, addr.Port())
	if cfg.Portable {
		return openPortable(addr, cfg)
	}
	return openNative(addr, cfg)
}
