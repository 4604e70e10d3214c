//go:build linux

// Arrays moves 2 GiB with package bulk as Python's send and recv do: the sender registers
// its array and offers it, and the receiver registers its own, reads, and answers.
// It times the second transfer, as arrays.py does.
//
//	arrays receive|send ADDRESS
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

const size, block, rounds = 2 << 30, 1 << 20, 2

var ctx = context.Background()

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: arrays receive|send ADDRESS")
	}
	engine := must(bulk.New(bulk.Config{RDMA: verbena.Config{Provider: verbena.ProviderSoft}}))
	if array := hugePages(size); os.Args[1] == "send" {
		send(engine, os.Args[2], array)
	} else {
		receive(engine, os.Args[2], array)
	}
	check(engine.Close())
}

// hugePages returns memory like that of a large NumPy array.
func hugePages(size int) []byte {
	memory := must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // a kernel may lack them
	return memory
}

func mark(offset int) byte { return byte(offset/block%255 + 1) }

func send(engine *bulk.Engine, address string, array []byte) {
	for at := 0; at < size; at += os.Getpagesize() {
		array[at] = mark(at)
	}
	peer := must(engine.Dial(ctx, address))
	var took time.Duration
	for range rounds {
		must(peer.NextNotice(ctx))
		start := time.Now()
		region := must(engine.Register(array, verbena.RemoteRead|verbena.ReadOnly))
		check(peer.Notify(ctx, must(region.Remote().MarshalBinary())))
		must(peer.NextNotice(ctx))
		check(region.Close())
		took = time.Since(start)
	}
	fmt.Printf(`{"wire": %q, "gbps": %g}`+"\n", peer.Links()[0].Info.Wire, 8*size/took.Seconds()/1e9)
}

func receive(engine *bulk.Engine, address string, array []byte) {
	ln := must(engine.Listen(address))
	fmt.Println("listening")
	peer := must(ln.Accept(ctx))
	for range rounds {
		check(peer.Notify(ctx, []byte("ready")))
		var remote bulk.Remote
		check(remote.UnmarshalBinary(must(peer.NextNotice(ctx))))
		region := must(engine.Register(array, verbena.LocalOnly))
		check(peer.Read(ctx, []bulk.Piece{{Local: region.Slice(0, size), Remote: remote}}, []byte("taken")))
		check(region.Close())
		for at := 0; at < size; at += block {
			if array[at] != mark(at) {
				log.Fatal("the array is wrong")
			}
			array[at] = 0
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
