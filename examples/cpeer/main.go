// Cpeer talks to the two C examples that come with rdma-core, unmodified. Each
// end sends one message of 16 bytes, the dialer first.
//
//	go run ./examples/cpeer pc2:7471        # where pc2 runs rdma_server
//	go run ./examples/cpeer -listen :7471   # and then on pc2: rdma_client -s pc1
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/verbena-rdma/verbena"
)

// The C programs post a receive of 16 bytes, and a longer message would end the connection.
const greeting = "hello from Go!!\n"

func main() {
	listen := flag.String("listen", "", "wait for rdma_client at this `address`, such as :7471")
	flag.Parse()

	var err error
	switch ctx := context.Background(); {
	case *listen != "":
		err = serve(ctx, *listen)
	case flag.NArg() == 1:
		err = talk(ctx, flag.Arg(0))
	default:
		err = errors.New("usage: cpeer -listen ADDR, or cpeer HOST:PORT")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, address string) error {
	ln, err := verbena.Listen(address)
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Println("listening on", ln.Addr())

	conn, err := ln.Accept(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := receive(ctx, conn); err != nil {
		return err
	}
	return conn.Send(ctx, []byte(greeting))
}

func talk(ctx context.Context, address string) error {
	conn, err := verbena.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Send(ctx, []byte(greeting)); err != nil {
		return err
	}
	return receive(ctx, conn)
}

func receive(ctx context.Context, conn *verbena.Conn) error {
	info := conn.Info()
	n, err := conn.Recv(ctx, make([]byte, info.MaxMessage))
	if err != nil {
		return err
	}
	fmt.Printf("got %d bytes on %s (%s)\n", n, info.Provider, info.Device)
	return nil
}
