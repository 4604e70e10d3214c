// Messages sends lines of text over RDMA, and gets them back in capitals.
//
//	go run ./examples/messages -listen :7174   # on one machine
//	go run ./examples/messages pc2             # on the other
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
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
		err = talk(ctx, flag.Arg(0))
	default:
		err = errors.New("usage: messages -listen ADDR, or messages HOST")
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

	for {
		conn, err := ln.Accept(ctx)
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			// io.EOF means that the client has left.
			if err := answer(ctx, conn); !errors.Is(err, io.EOF) {
				log.Print(err)
			}
		}()
	}
}

func answer(ctx context.Context, conn *verbena.Conn) error {
	buf := make([]byte, conn.Info().MaxMessage)
	for {
		// Unlike TCP, each Recv gets exactly what one Send sent.
		n, err := conn.Recv(ctx, buf)
		if err != nil {
			return err
		}
		if err := conn.Send(ctx, bytes.ToUpper(buf[:n])); err != nil {
			return err
		}
	}
}

func talk(ctx context.Context, host string) error {
	conn, err := verbena.Dial(ctx, host)
	if err != nil {
		return err
	}
	defer conn.Close()

	buf := make([]byte, conn.Info().MaxMessage)
	for _, line := range []string{"hello", "this is RDMA", "goodbye"} {
		if err := conn.Send(ctx, []byte(line)); err != nil {
			return err
		}
		n, err := conn.Recv(ctx, buf)
		if err != nil {
			return err
		}
		fmt.Printf("sent %q, got %q\n", line, buf[:n])
	}
	return nil
}
