//go:build !linux

package udp

import (
	"net"
	"net/netip"
)

// This file replaces what only Linux has with the portable path, or with nothing.

func openNative(addr netip.AddrPort, cfg Config) (Socket, error) { return openPortable(addr, cfg) }

func newNativePoller() (Poller, error) { return newPortablePoller(), nil }

func extendGroup(group []Socket, _ Config, _ int) []Socket { return group }

func lookUpRoute(from Source, dst netip.Addr) (netip.Addr, int, error) {
	return routeByInterface(from, dst)
}

func bindToInterface(descriptor, int) {}

func findHolder(netip.AddrPort) string { return unknownHolder }

func noteProhibition(_ *net.UDPConn, err error) error { return err }

// dropNonLoopback has nothing to do: these systems drop other machines' packets for loopback addresses.
func dropNonLoopback(descriptor, netip.Addr) {}
