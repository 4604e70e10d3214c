package udp

import "golang.org/x/sys/unix"

func (s *tunedSocket) reusePort() error {
	return setOption(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
}

// extendGroup adds sockets beside a bound one until there are n, or the system
// will give no more. That one bound without SO_REUSEPORT, so a second process
// that does the same finds the port taken, rather than joining the group.
func extendGroup(group []Socket, cfg Config, n int) []Socket {
	first, ok := group[0].(*tunedSocket)
	if !ok || n < 2 || first.reusePort() != nil {
		return group
	}
	for len(group) < n {
		s, err := openTuned(first.addr, cfg, true)
		if err != nil {
			break
		}
		group = append(group, s)
	}
	return group
}
