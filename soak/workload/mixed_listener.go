package main

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/soak/report"
)

func serveMixed(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	var regions sync.Map // by connection, while it lasts
	cfg := config()
	cfg.Setup = func(conn *verbena.Conn) error {
		board.update(func(s *report.Status) { s.Requests++ })
		region := must(conn.Alloc(counterSize+maxData, everyRight))
		regions.Store(conn, region)
		workers.Go(func() {
			<-conn.Done()
			regions.Delete(conn)
		})
		return offer(conn, region)
	}
	ln := listen(cfg)
	for {
		conn, err := ln.Accept(ctx)
		if ctx.Err() == nil {
			check(err)
		} else if err != nil {
			break
		}
		if region, alive := regions.Load(conn); alive {
			workers.Go(func() { answer(ctx, conn, region.(*verbena.Region).Bytes()) })
		} else {
			hangUp(conn)
		}
	}
	defer watchdog("closing the listener")()
	check(ln.Close())
}

func answer(ctx context.Context, conn *verbena.Conn, memory []byte) {
	var h hello
	must(binary.Decode(conn.Info().PrivateData, binary.BigEndian, &h))
	work(ctx, conn, h, func(r round) error {
		if err := r.receiveMessages(ctx, conn); err != nil {
			return err
		}
		data := memory[counterSize:][:r.size]
		verifyCounter(memory, (r.number+1)*addsPerRound)
		r.written.verify("a write", data)
		r.reply.fill(data)
		return r.sendMessages(conn)
	})
}

const everyRight = verbena.RemoteRead | verbena.RemoteWrite | verbena.RemoteAtomic

// offer tells the dialer of region, from a Setup hook.
func offer(conn *verbena.Conn, region *verbena.Region) error {
	remote, err := conn.Remote(region)
	if err != nil {
		return err
	}
	return conn.SetPrivateData(must(remote.MarshalBinary()))
}

func listen(cfg verbena.Config) *verbena.Listener {
	ln := must(cfg.Listen(""))
	board.update(func(s *report.Status) { s.Listening = true })
	return ln
}
