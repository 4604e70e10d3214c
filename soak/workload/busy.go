package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	bulkSize     = 64 << 10
	bulkDepth    = 16 // writes in flight on each connection
	bulkWarmUp   = time.Second
	bulkDuration = 3 * time.Second
)

// busy has every connection write as fast as it can, and pings beside them.
func busy(p *pair) {
	cfg := config()
	cfg.Domain, cfg.Queue = new(verbena.Domain), new(verbena.Queue)
	region := must(cfg.Domain.Alloc(bulkSize, everyRight))
	cfg.Setup = func(conn *verbena.Conn) error { return offer(conn, region) }
	conns := p.connect(cfg, *count)
	// On the same queue, a ping shares the socket and the window.
	pinger := p.connect(cfg, 1)[0]
	if !dialing() {
		return
	}
	ping("alone", pinger, time.Now().Add(time.Second))
	from := time.Now().Add(bulkWarmUp)
	until := from.Add(bulkDuration)
	var pings sync.WaitGroup
	pings.Go(func() {
		time.Sleep(bulkWarmUp)
		ping("beside", pinger, until)
	})
	writes := writeUntil(cfg.Queue, conns, region, from, until)
	pings.Wait()

	var sum, squares float64
	for _, conn := range conns {
		sum, squares = sum+writes[conn], squares+writes[conn]*writes[conn]
	}
	board.figure("total, Gb/s", sum*bulkSize*8/1e9/bulkDuration.Seconds())
	board.figure("Jain's index", sum*sum/max(1, float64(len(conns))*squares))
}

func offered(conn *verbena.Conn) (remote verbena.Remote) {
	check(remote.UnmarshalBinary(conn.Info().PrivateData))
	return remote
}

// writeUntil returns how many writes each connection completed between the two times.
func writeUntil(queue *verbena.Queue, conns []*verbena.Conn, source *verbena.Region, from, until time.Time) map[*verbena.Conn]float64 {
	defer watchdog("the bulk transfer")()
	ops := map[*verbena.Conn][]verbena.Op{}
	for _, conn := range conns {
		ops[conn] = []verbena.Op{{Kind: verbena.OpWrite, Local: source.Slice(0, bulkSize), Remote: offered(conn)}}
	}
	for range bulkDepth {
		for _, conn := range conns {
			must(conn.Post(ops[conn]))
		}
	}
	writes := map[*verbena.Conn]float64{}
	done := make([]verbena.Completion, 64)
	for inFlight := bulkDepth * len(conns); inFlight > 0; {
		n := must(queue.Wait(context.Background(), done))
		now := time.Now()
		for _, c := range done[:n] {
			check(c.Err)
			if now.After(until) {
				inFlight--
				continue
			}
			if now.After(from) {
				writes[c.Conn]++
			}
			must(c.Conn.Post(ops[c.Conn]))
		}
	}
	return writes
}

// ping times fetch-and-adds, which need nothing of the program at the other end.
func ping(name string, conn *verbena.Conn, until time.Time) {
	defer watchdog("a ping")()
	target := offered(conn)
	var times []float64
	for len(times) == 0 || time.Now().Before(until) {
		start := time.Now()
		must(conn.FetchAdd(context.Background(), target, 0))
		times = append(times, time.Since(start).Seconds()*1e3)
		time.Sleep(5 * time.Millisecond)
	}
	slices.Sort(times)
	board.figure("ping "+name+", median ms", times[len(times)/2])
	board.figure("ping "+name+", worst ms", times[len(times)-1])
}
