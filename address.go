package verbena

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// DefaultPort is used when an address names none. It is rping's.
const DefaultPort = 7174

// splitAddress parses HOST[:PORT]. An IPv6 host needs brackets only with a port.
func splitAddress(address string) (host string, port uint16, err error) {
	if _, err := netip.ParseAddr(address); err == nil || !strings.Contains(address, ":") {
		return address, DefaultPort, nil
	}
	withPort := address
	if strings.HasSuffix(address, "]") {
		withPort += ":" + strconv.Itoa(DefaultPort)
	}
	host, portText, err := net.SplitHostPort(withPort)
	if err != nil {
		return "", 0, fmt.Errorf("%w: write the address as HOST, HOST:PORT or [IPV6]:PORT", ErrInvalid)
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%w: port %q is not a number from 0 to 65535", ErrInvalid, portText)
	}
	return host, uint16(number), nil
}

// resolve returns the addresses that HOST[:PORT] names, or unnamed if it has no host.
func resolve(ctx context.Context, address string, unnamed netip.Addr) ([]netip.AddrPort, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	ips := []netip.Addr{unnamed}
	if ip, err := netip.ParseAddr(host); err == nil {
		ips[0] = ip
	} else if host != "" {
		if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, fmt.Errorf("%w; check the name, or use an IP address", err)
		}
	}
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), port)
	}
	return addrs, nil
}
