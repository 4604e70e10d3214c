package main

// sockets counts the dialer's sockets that carry connections on separate queues, as each end sees them.
func sockets(p *pair) {
	conns := p.connect(config(), *count)
	exchange(conns, 0, maxMessage)
	ports := map[uint16]bool{}
	for _, conn := range conns {
		if dialing() {
			ports[conn.Info().LocalAddr.Port()] = true
		} else {
			ports[conn.Info().RemoteAddr.Port()] = true
		}
	}
	board.figure("dialer's sockets", float64(len(ports)))
}
