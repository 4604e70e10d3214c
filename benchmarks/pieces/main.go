// Pieces times how long package bulk takes to post a write of many scattered pieces, and prints JSON.
//
//	pieces -listen 127.0.0.1:7174
//	pieces -dial 127.0.0.1:7174
//
// The time is that of making the list of pieces and of StartWrite, or with -whole until they have landed.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/bulk"
)

const (
	count, size = 15000, 4 << 10
	stride      = 2 * size // so that no two pieces can be joined
	repeats     = 15
)

var (
	listen = flag.String("listen", "", "lend memory to one peer at this `address`")
	dial   = flag.String("dial", "", "measure against the server at this `address`")
	whole  = flag.Bool("whole", false, "include the transfer")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	engine, err := bulk.New(bulk.Config{RDMA: verbena.Config{Provider: verbena.ProviderSoft}})
	if err != nil {
		return err
	}
	defer engine.Close()
	region, err := engine.Register(slices.Repeat([]byte{1}, count*stride), verbena.RemoteWrite)
	if err != nil {
		return err
	}
	if *listen != "" {
		return lend(ctx, engine, region)
	}
	peer, err := engine.Dial(ctx, *dial)
	if err != nil {
		return err
	}
	var remote bulk.Remote
	handle, err := peer.NextNotice(ctx)
	if err == nil {
		err = remote.UnmarshalBinary(handle)
	}
	times := make([]time.Duration, repeats)
	for i := 0; i < repeats && err == nil; i++ {
		times[i], err = scatter(ctx, peer, region, remote)
	}
	if err != nil {
		return err
	}
	slices.Sort(times)
	return json.NewEncoder(os.Stdout).Encode(output.Figures{Micros: times[repeats/2].Seconds() * 1e6})
}

func lend(ctx context.Context, engine *bulk.Engine, region *bulk.Region) error {
	ln, err := engine.Listen(*listen)
	if err != nil {
		return err
	}
	fmt.Println("listening on", ln.Addr())
	peer, err := ln.Accept(ctx)
	if err != nil {
		return err
	}
	handle, _ := region.Remote().MarshalBinary()
	err = peer.Notify(ctx, handle)
	<-peer.Done()
	return err
}

func scatter(ctx context.Context, peer *bulk.Peer, local *bulk.Region, remote bulk.Remote) (time.Duration, error) {
	from, to := rand.Perm(count), rand.Perm(count)
	start := time.Now()
	pieces := make([]bulk.Piece, count)
	for i := range pieces {
		pieces[i] = bulk.Piece{Local: local.Slice(from[i]*stride, size), Remote: remote.Slice(to[i]*stride, size)}
	}
	transfer, err := peer.StartWrite(ctx, pieces, nil)
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	if err = transfer.Wait(); *whole {
		took = time.Since(start)
	}
	return took, err
}
