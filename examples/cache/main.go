// Cache keeps a table that any number of clients read by RDMA, over every link, without the server's
// program taking part. A client notices when an entry changes under it, and outlives a restart of the server.
//
//	go run ./examples/cache -listen :7174   # type lines such as: colour dark blue
//	go run ./examples/cache pc2             # type keys, such as: colour
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

func main() {
	listen := flag.String("listen", "", "be the server, at this `address`, such as :7174")
	flag.Parse()

	engine, err := bulk.New(bulk.Config{ConnsPerLink: 1})
	switch {
	case err != nil:
	case *listen != "":
		err = errors.Join(serve(engine, *listen), engine.Close())
	case flag.NArg() == 1:
		err = errors.Join(lookUp(engine, flag.Arg(0)), engine.Close())
	default:
		err = errors.New("usage: cache -listen ADDR, or cache HOST")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(engine *bulk.Engine, address string) error {
	// One region serves every client, and none of them can write to it.
	region, err := engine.Register(newTable(), verbena.RemoteRead)
	if err != nil {
		return err
	}
	handle, err := region.Remote().MarshalBinary()
	if err != nil {
		return err
	}
	ln, err := engine.Listen(address)
	if err != nil {
		return err
	}
	fmt.Println("listening on", ln.Addr())

	go func() { // the table's only writer
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			key, value, _ := strings.Cut(lines.Text(), " ")
			if err := put(region.Bytes(), key, value); err != nil {
				log.Print(err)
			}
		}
	}()
	for ctx := context.Background(); ; {
		peer, err := ln.Accept(ctx)
		if err != nil {
			return err
		}
		go func() {
			defer peer.Close()
			if peer.Notify(ctx, handle) == nil {
				<-peer.Done()
			}
		}()
	}
}

func lookUp(engine *bulk.Engine, address string) error {
	c, err := newClient(engine, address)
	if err != nil {
		return err
	}
	keys := bufio.NewScanner(os.Stdin)
	for keys.Scan() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		value, found, err := c.get(ctx, keys.Text())
		switch cancel(); {
		case err != nil:
			return err
		case found:
			fmt.Printf("%q\n", value)
		default:
			fmt.Println("not found")
		}
	}
	return keys.Err()
}
