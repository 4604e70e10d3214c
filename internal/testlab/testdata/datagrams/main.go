//go:build linux

// Datagrams sends UDP trains, or counts the datagrams that arrive.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

const (
	port        = 9000
	trainLength = 10
)

func main() {
	to := flag.String("to", "", "send to this address; without it, count")
	size := flag.Int("size", 100, "bytes in a datagram")
	trains := flag.Int("trains", 1, "number of trains")
	flag.Parse()
	if *to == "" {
		count()
	} else {
		send(netip.MustParseAddr(*to), *size, *trains)
	}
}

// count prints how many datagrams have come, once it is interrupted.
func count() {
	conn := must(net.ListenUDP("udp", &net.UDPAddr{Port: port}))
	setOption(conn, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20)
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	fmt.Println("listening")
	<-interrupt

	buf := make([]byte, 1<<16)
	for n := 0; ; n++ {
		check(conn.SetReadDeadline(time.Now().Add(300 * time.Millisecond)))
		if _, err := conn.Read(buf); err != nil {
			fmt.Println(n)
			return
		}
	}
}

func send(to netip.Addr, size, trains int) {
	conn := must(net.ListenUDP("udp", nil))
	setOption(conn, unix.SOL_UDP, unix.UDP_SEGMENT, size)
	for range trains {
		must(conn.WriteToUDPAddrPort(make([]byte, size*trainLength), netip.AddrPortFrom(to, port)))
		time.Sleep(time.Millisecond)
	}
}

func setOption(conn *net.UDPConn, level, name, value int) {
	check(must(conn.SyscallConn()).Control(func(fd uintptr) {
		check(unix.SetsockoptInt(int(fd), level, name, value))
	}))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
