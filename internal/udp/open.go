package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

const (
	// DefaultBuffer is what a socket asks for in each direction.
	DefaultBuffer = 4 << 20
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
		return DefaultBuffer
	}
	return min(cfg.Buffer, maxBuffer)
}

// limitedBy reports whether net.core.rmem_max kept the receive buffer below the default. Linux
// grants twice what it allows.
func (cfg Config) limitedBy(granted int) bool {
	return runtime.GOOS == "linux" && granted/2 < min(cfg.bufferSize(), DefaultBuffer)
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

const envName = "VERBENA_UDP"

// ConfigFromEnv reads VERBENA_UDP, a comma-separated list of nogso, nogro, noecn,
// portable and buffer=BYTES.
func ConfigFromEnv() (Config, error) {
	cfg, err := parseConfig(os.Getenv(envName))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", envName, err)
	}
	return cfg, nil
}

func parseConfig(list string) (Config, error) {
	var cfg Config
	for word := range strings.SplitSeq(list, ",") {
		word = strings.TrimSpace(word)
		size, isBuffer := strings.CutPrefix(word, "buffer=")
		switch {
		case word == "":
		case word == "nogso":
			cfg.NoGSO = true
		case word == "nogro":
			cfg.NoGRO = true
		case word == "noecn":
			cfg.NoECN = true
		case word == "portable":
			cfg.Portable = true
		case isBuffer:
			n, err := strconv.Atoi(size)
			if err != nil || n < 1 || n > maxBuffer {
				return Config{}, fmt.Errorf("%q: want a number of bytes from 1 to %d", word, maxBuffer)
			}
			cfg.Buffer = n
		default:
			return Config{}, fmt.Errorf("unknown word %q: the valid ones are nogso, nogro, noecn, portable and buffer=BYTES", word)
		}
	}
	return cfg, nil
}

const unknownHolder = "another process"

// Holder names who holds the UDP port at addr, in words for an error message,
// such as "verbena (pid 123)". It is a best effort, and safe to print.
func Holder(addr netip.AddrPort) string {
	return findHolder(netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port()))
}
