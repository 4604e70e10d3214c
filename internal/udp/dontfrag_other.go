//go:build unix && !linux && !darwin && !freebsd

package udp

// These systems have no common option for it, so long datagrams are fragmented.
func forbidFragments(int, bool) error { return nil }
