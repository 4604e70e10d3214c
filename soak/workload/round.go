package main

import (
	"context"
	"encoding/binary"
	"log"

	"github.com/verbena-rdma/verbena"
)

// In a round the dialer posts a write, some fetch-and-adds and a read of what it wrote, and sends
// some messages. The listener checks all that, overwrites the data and answers; the dialer then
// reads the new data. So a write done twice undoes the listener's, an addition done twice shows in
// the counter, and a message that comes twice is out of sequence.
const (
	addsPerRound     = 4
	messagesPerRound = 3
	maxData          = 256 << 10
	maxMessage       = 4 << 10
	counterSize      = 8 // the listener's region is the counter and then the data
)

// A hello is the dialer's private data.
type hello struct {
	Seed pattern
	Idle bool
}

// A round is contents that both ends can work out.
type round struct {
	number                  int
	size                    int
	written, reply, message pattern
}

func newRound(seed pattern, number int) round {
	p := seed.derive(number)
	return round{number: number, size: p.size(maxData), written: p.derive(0), reply: p.derive(1), message: p.derive(2)}
}

func (r round) messageAt(i int, buf *[maxMessage]byte) []byte {
	const sequenceSize = 8
	p := r.message.derive(i)
	msg := p.fill(buf[:sequenceSize+p.size(maxMessage-sequenceSize)])
	binary.BigEndian.PutUint64(msg, uint64(r.number*messagesPerRound+i))
	return msg
}

func (r round) sendMessages(conn *verbena.Conn) error {
	var buf [maxMessage]byte
	for i := range messagesPerRound {
		if err := conn.Send(context.Background(), r.messageAt(i, &buf)); err != nil {
			return err
		}
	}
	return nil
}

func (r round) receiveMessages(ctx context.Context, conn *verbena.Conn) error {
	var got, buf [maxMessage]byte
	for i := range messagesPerRound {
		n, err := conn.Recv(ctx, got[:])
		if err != nil {
			return err
		}
		if want := r.messageAt(i, &buf); string(got[:n]) != string(want) {
			log.Fatalf("wrong message: got number %d of %d bytes, want number %d of %d bytes and its contents",
				binary.BigEndian.Uint64(got[:]), n, binary.BigEndian.Uint64(want), len(want))
		}
	}
	return nil
}

func verifyCounter(got []byte, want int) {
	if n := binary.NativeEndian.Uint64(got); n != uint64(want) {
		log.Fatalf("not done exactly once: the counter is %d after %d additions", n, want)
	}
}

// work runs rounds until the connection ends or ctx does, and closes it.
func work(ctx context.Context, conn *verbena.Conn, h hello, play func(round) error) {
	board.opened(conn, h)
	var err error
	if h.Idle {
		select {
		case <-conn.Done():
			err = conn.Err()
		case <-ctx.Done():
		}
	}
	for n := 0; err == nil && ctx.Err() == nil; n++ {
		stop := watchdog("a round")
		if err = play(newRound(h.Seed, n)); err == nil {
			board.finishedRound(conn)
		}
		stop()
	}
	if ctx.Err() != nil {
		err = nil
	}
	board.ended(conn, err)
	hangUp(conn)
}
