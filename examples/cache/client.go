package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

// A client is for one goroutine at a time.
type client struct {
	engine  *bulk.Engine
	address string
	slot    *bulk.Region // belongs to the engine, so it outlives each peer

	peer  *bulk.Peer // nil until it has connected, and after a failure
	table bulk.Remote
}

func newClient(engine *bulk.Engine, address string) (*client, error) {
	slot, err := engine.Alloc(slotSize, verbena.LocalOnly)
	return &client{engine: engine, address: address, slot: slot}, err
}

// get waits for a server that is down, until ctx ends.
func (c *client) get(ctx context.Context, key string) (value string, found bool, err error) {
	for {
		switch err := c.read(ctx, offsetOf(key)); {
		case err == nil:
			if stored, value, whole := decode(c.slot.Bytes()); whole {
				return value, stored == key && key != "", nil
			}
		case ctx.Err() != nil, errors.Is(err, verbena.ErrInvalid):
			return "", false, fmt.Errorf("get %q: %w", key, err)
		default:
			log.Printf("%v; trying again", err)
			c.disconnect()
			select {
			case <-time.After(rand.N(time.Second)): // so that the clients do not all come back at once
			case <-ctx.Done():
			}
		}
	}
}

func (c *client) read(ctx context.Context, offset int) error {
	if c.peer == nil {
		if err := c.connect(ctx); err != nil {
			c.disconnect()
			return err
		}
	}
	return c.peer.Read(ctx, []bulk.Piece{{Local: c.slot.Slice(0, slotSize), Remote: c.table.Slice(offset, slotSize)}}, nil)
}

// connect asks where the table is. A handle from before a restart gives bulk.ErrRestarted, and never stale data.
func (c *client) connect(ctx context.Context) (err error) {
	if c.peer, err = c.engine.Dial(ctx, c.address); err != nil {
		return err
	}
	handle, err := c.peer.NextNotice(ctx)
	if err != nil {
		return err
	}
	return c.table.UnmarshalBinary(handle)
}

func (c *client) disconnect() {
	if c.peer != nil {
		_ = c.peer.Close()
		c.peer = nil
	}
}
