// Onesided writes into another machine's memory and reads it back. The server
// only lends the memory: its program takes no part in the transfers.
//
//	go run ./examples/onesided -listen :7174   # on one machine
//	go run ./examples/onesided pc2             # on the other
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"

	"github.com/verbena-rdma/verbena"
)

const size = 1 << 20

func main() {
	listen := flag.String("listen", "", "be the server, at this `address`, such as :7174")
	flag.Parse()

	var err error
	switch ctx := context.Background(); {
	case *listen != "":
		err = serve(ctx, *listen)
	case flag.NArg() == 1:
		err = borrow(ctx, flag.Arg(0))
	default:
		err = errors.New("usage: onesided -listen ADDR, or onesided HOST")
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
			defer conn.Close() // closes its regions too
			// io.EOF means that the client has left.
			if err := lend(ctx, conn); !errors.Is(err, io.EOF) {
				log.Print(err)
			}
		}()
	}
}

// lend gives the client some memory until the connection ends.
func lend(ctx context.Context, conn *verbena.Conn) error {
	mem, err := conn.Alloc(size, verbena.RemoteRead|verbena.RemoteWrite)
	if err != nil {
		return err
	}
	// A Remote is the address, length and key that the client needs to reach mem.
	remote, err := conn.Remote(mem)
	if err != nil {
		return err
	}
	offer, err := remote.MarshalBinary()
	if err != nil {
		return err
	}
	if err := conn.Send(ctx, offer); err != nil {
		return err
	}
	<-conn.Done()
	return conn.Err()
}

func borrow(ctx context.Context, host string) error {
	conn, err := verbena.Dial(ctx, host)
	if err != nil {
		return err
	}
	defer conn.Close()

	offer := make([]byte, conn.Info().MaxMessage)
	n, err := conn.Recv(ctx, offer)
	if err != nil {
		return err
	}
	var theirs verbena.Remote
	if err := theirs.UnmarshalBinary(offer[:n]); err != nil {
		return err
	}

	// This end's side of a transfer must be in a region too.
	mem, err := conn.Alloc(2*size, verbena.LocalOnly)
	if err != nil {
		return err
	}
	out, back := mem.Slice(0, size), mem.Slice(size, size)
	rand.Read(out.Bytes())

	if err := conn.Write(ctx, out, theirs); err != nil {
		return err
	}
	fmt.Printf("wrote %d bytes into the server's memory\n", out.Len())
	if err := conn.Read(ctx, back, theirs); err != nil {
		return err
	}
	if !bytes.Equal(back.Bytes(), out.Bytes()) {
		return errors.New("what came back is not what was written")
	}
	fmt.Println("read them back, and they match")
	return nil
}
