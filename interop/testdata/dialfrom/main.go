// Dialfrom takes a wire, a local address and a server's. It sends the server a megabyte from that
// address, and prints the device and the wire. With no arguments it is the server.
package main

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"time"

	"github.com/verbena-rdma/verbena"
)

const messages, size = 256, 4096

func main() {
	if len(os.Args) == 1 {
		serve()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := verbena.Config{Wire: verbena.Wire(os.Args[1]), LocalAddr: netip.MustParseAddr(os.Args[2])}.Dial(ctx, os.Args[3])
	check(err)
	for range messages {
		check(conn.Send(ctx, make([]byte, size)))
	}
	check(conn.Close())
	fmt.Printf("device %s, wire %s\n", conn.Info().Device, conn.Info().Wire)
}

func serve() {
	ctx := context.Background()
	ln, err := verbena.Config{ListenTCP: true}.Listen(":7174")
	check(err)
	fmt.Println("listening")
	for buf := make([]byte, size); ; {
		conn, err := ln.Accept(ctx)
		check(err)
		for err == nil {
			_, err = conn.Recv(ctx, buf)
		}
		_ = conn.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
