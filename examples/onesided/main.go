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
	ln, err := verbena.Config{Setup: lend}.Listen(address)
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
			<-conn.Done()
			conn.Close() // closes its regions too
		}()
	}
}

// lend gives a client some memory, and tells it where as part of the handshake.
func lend(conn *verbena.Conn) error {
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
	return conn.SetPrivateData(offer)
}

func borrow(ctx context.Context, host string) error {
	conn, err := verbena.Dial(ctx, host)
	if err != nil {
		return err
	}
	defer conn.Close()

	var theirs verbena.Remote
	if err := theirs.UnmarshalBinary(conn.Info().PrivateData); err != nil {
		return err
	}

	// This end's side of a transfer must be in a region too, which a read will fill.
	mem, err := conn.Alloc(2*size, verbena.ReadTarget)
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
