package main

import (
	"log"
	"net"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
)

// held is how many connections stay open at a time. It is more than a listener works on at once.
const held = 600

// floodTCP makes connections that never complete an iWARP handshake.
func floodTCP(target netip.AddrPort, count int) {
	request := (&iwarp.Startup{Revision: 2, CRC: true, Enhanced: true, IRD: 1, ORD: 1, Ready: iwarp.ReadyByWrite}).Append(nil)
	var open [held]net.Conn
	for i := range count {
		if oldest := open[i%held]; oldest != nil {
			_ = oldest.Close()
		}
		conn, err := net.Dial("tcp", target.String())
		if err != nil {
			log.Fatal(err)
		}
		open[i%held] = conn
		greetings := [][]byte{
			nil, noise(nil), []byte("GET / HTTP/1.1\r\n\r\n"),
			request[:len(request)-1], request, append(request[:len(request):len(request)], noise(nil)...),
		}
		_, _ = conn.Write(greetings[i%len(greetings)]) // the listener may have closed already
		if i%burst == 0 {
			time.Sleep(10 * interval)
		}
	}
}
