// Counter keeps one number in a server's memory. Any number of clients draw
// tickets from it with an atomic fetch-and-add, and no two get the same one.
//
//	go run ./examples/counter -listen :7174   # on one machine
//	go run ./examples/counter pc2             # on the others
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/verbena-rdma/verbena"
)

func main() {
	listen := flag.String("listen", "", "be the server, at this `address`, such as :7174")
	flag.Parse()

	var err error
	switch ctx := context.Background(); {
	case *listen != "":
		err = serve(ctx, *listen)
	case flag.NArg() == 1:
		err = drawTickets(ctx, flag.Arg(0))
	default:
		err = errors.New("usage: counter -listen ADDR, or counter HOST")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, address string) error {
	// Memory belongs to one connection, unless it comes from a Domain that they share.
	var shared verbena.Domain
	counter, err := shared.Alloc(8, verbena.RemoteAtomic)
	if err != nil {
		return err
	}
	cfg := verbena.Config{
		Domain: &shared,
		Setup:  func(conn *verbena.Conn) error { return offer(conn, counter) },
	}
	ln, err := cfg.Listen(address)
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Println("listening on", ln.Addr())

	for {
		conn, err := ln.Accept(ctx)
		if err != nil {
			return err
		}
		go func() {
			<-conn.Done() // the counting needs nothing from this program
			conn.Close()
		}()
	}
}

// offer tells a client where the counter is, as part of the handshake.
func offer(conn *verbena.Conn, counter *verbena.Region) error {
	remote, err := conn.Remote(counter)
	if err != nil {
		return err
	}
	data, err := remote.MarshalBinary()
	if err != nil {
		return err
	}
	return conn.SetPrivateData(data)
}

func drawTickets(ctx context.Context, host string) error {
	conn, err := verbena.Dial(ctx, host)
	if err != nil {
		return err
	}
	defer conn.Close()

	var counter verbena.Remote
	if err := counter.UnmarshalBinary(conn.Info().PrivateData); err != nil {
		return err
	}
	for range 3 {
		ticket, err := conn.FetchAdd(ctx, counter, 1)
		if err != nil {
			return err
		}
		fmt.Println("ticket", ticket)
	}
	return nil
}
