package main

import (
	"context"
	"encoding/binary"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/soak/report"
)

// dialMixed keeps up the working connections, and an idle one that only keepalives can end.
func dialMixed(ctx context.Context, more <-chan os.Signal) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { keepConnected(ctx, true) })
	for range *count {
		workers.Go(func() { keepConnected(ctx, false) })
	}
	for {
		select {
		case <-more:
			workers.Go(func() { keepConnected(ctx, false) })
		case <-ctx.Done():
			return
		}
	}
}

func keepConnected(ctx context.Context, idle bool) {
	for ctx.Err() == nil {
		h := hello{Seed: pattern(rand.Uint64()), Idle: idle}
		conn, err := dial(ctx, h)
		if err != nil {
			warn(err.Error())
			board.update(func(s *report.Status) { s.FailedDials++ })
			time.Sleep(100 * time.Millisecond)
			continue
		}
		d := &driver{conn: conn, memory: must(conn.Alloc(2*maxData+addsPerRound*counterSize, verbena.LocalOnly))}
		check(d.theirs.UnmarshalBinary(conn.Info().PrivateData))
		work(ctx, conn, h, d.play)
	}
}

func dial(ctx context.Context, h hello) (*verbena.Conn, error) {
	defer watchdog("Dial")()
	cfg := config()
	cfg.Setup = func(conn *verbena.Conn) error {
		return conn.SetPrivateData(must(binary.Append(nil, binary.BigEndian, h)))
	}
	return cfg.Dial(ctx, *peer)
}

// A driver is the dialer's end of the rounds.
type driver struct {
	conn   *verbena.Conn
	memory *verbena.Region
	theirs verbena.Remote
}

func (d *driver) play(r round) error {
	out, in, data := d.memory.Slice(0, r.size), d.memory.Slice(maxData, r.size), d.theirs.Slice(counterSize, r.size)
	r.written.fill(out.Bytes())
	ops := []verbena.Op{{Kind: verbena.OpWrite, Local: out, Remote: data}}
	for i := range addsPerRound {
		old := d.memory.Slice(2*maxData+i*counterSize, counterSize)
		ops = append(ops, verbena.Op{Kind: verbena.OpFetchAdd, Local: old, Remote: d.theirs, Value: 1})
	}
	ops = append(ops, verbena.Op{Kind: verbena.OpRead, Local: in, Remote: data})
	if err := complete(d.conn, ops); err != nil {
		return err
	}
	for i := range addsPerRound {
		verifyCounter(ops[1+i].Local.Bytes(), r.number*addsPerRound+i)
	}
	r.written.verify("a write read back", in.Bytes())

	if err := r.sendMessages(d.conn); err != nil {
		return err
	}
	if err := r.receiveMessages(context.Background(), d.conn); err != nil {
		return err
	}
	if err := d.conn.Read(context.Background(), in, data); err != nil {
		return err
	}
	r.reply.verify("a read", in.Bytes())
	return nil
}

// complete posts ops as one batch, and checks that each completes once and in order.
func complete(conn *verbena.Conn, ops []verbena.Op) error {
	for i := range ops {
		ops[i].ID = uint64(i)
	}
	if _, err := conn.Post(ops); err != nil {
		return err
	}
	var done [1]verbena.Completion
	for _, op := range ops {
		if _, err := conn.Wait(context.Background(), done[:]); err != nil {
			return err
		}
		if done[0].ID != op.ID {
			log.Fatalf("not done exactly once: got completion %d, want %d", done[0].ID, op.ID)
		}
		if done[0].Err != nil {
			return done[0].Err
		}
	}
	return nil
}
