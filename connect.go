package verbena

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// A role is the part that a connection played in its handshake.
type role uint8

const (
	dialing role = iota
	accepting
)

// connect builds a connection on endpoint, which it takes over, and brings it up.
func connect(ctx context.Context, cfg *Config, endpoint provider.Endpoint, r role) (*Conn, error) {
	c, err := newConn(cfg, endpoint, r)
	if err != nil {
		reject(cfg, endpoint, r, err)
		_ = endpoint.Close()
		return nil, err
	}
	if err := c.prepare(); err != nil {
		reject(cfg, endpoint, r, err)
		_ = c.Close()
		return nil, err
	}
	if err := endpoint.Establish(ctx, c.qp, c.privateData); err != nil {
		c.discard()
		return nil, publicError(err)
	}
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	c.info = endpoint.Info()
	c.phase = max(c.phase, established)
	return c, nil
}

func newConn(cfg *Config, endpoint provider.Endpoint, r role) (*Conn, error) {
	device := endpoint.Device()
	c := &Conn{
		cfg: cfg, role: r, endpoint: endpoint, device: device, limits: device.Limits(),
		info: endpoint.Info(), domain: cfg.Domain, queue: cfg.Queue,
		done: make(chan struct{}), aborted: make(chan struct{}),
		disconnecting: make(chan struct{}), disconnected: make(chan struct{}),
	}
	if deepest := c.limits.MaxDepth - outboxSlots; max(cfg.SendDepth, cfg.RecvDepth) > deepest {
		if r == dialing {
			return nil, fmt.Errorf("%w: %s allows a queue depth of at most %d", ErrInvalid, c.info.Device, deepest)
		}
		c.cfg = new(*cfg) // a listener cannot know which device a dialer will come by
		c.cfg.SendDepth, c.cfg.RecvDepth = min(cfg.SendDepth, deepest), min(cfg.RecvDepth, deepest)
	}
	if c.domain == nil {
		c.domain = new(Domain)
	}
	if c.queue == nil {
		c.queue = new(Queue)
	}
	pd, err := c.domain.join(device)
	if err != nil {
		return nil, err
	}
	if err := c.queue.join(c, pd); err != nil {
		c.leaveDomain()
		return nil, err
	}
	c.qp.SetDCQCN(cfg.dcqcn)
	return c, nil
}

// prepare runs the program's hook, and posts the pool unless the hook posted receives.
func (c *Conn) prepare() error {
	if c.cfg.Setup != nil {
		if err := c.cfg.Setup(c); err != nil {
			return err
		}
	}
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.phase = handshaking
	if c.recvs.ops.Len() > 0 {
		return nil
	}
	return c.openInbox()
}

// reject answers a dialer that cannot be accepted. It learns only a reason that was meant
// for it, and any other cause goes to the listener's program.
func reject(cfg *Config, endpoint provider.Endpoint, r role, cause error) {
	if r != accepting {
		return
	}
	reason := "the listener cannot set up a connection, and has logged why"
	if rejected, ok := errors.AsType[*RejectedError](cause); ok {
		reason = rejected.Reason
	} else {
		cfg.Warn(fmt.Sprintf("cannot accept a connection from %s: %v", endpoint.Info().Remote, cause))
	}
	endpoint.Reject([]byte(reason[:min(len(reason), provider.MaxRejectData)]))
}

// SetPrivateData sets bytes for the peer to find in [Info.PrivateData]: at most
// 56 when dialing and 196 when accepting. Only the Setup hook may call it.
func (c *Conn) SetPrivateData(data []byte) error {
	limit := provider.MaxDialData
	if c.role == accepting {
		limit = provider.MaxAcceptData
	}
	if len(data) > limit {
		return fmt.Errorf("%w: %d bytes of private data, and this end can send %d", ErrTooLarge, len(data), limit)
	}
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	if c.phase != inSetup {
		return fmt.Errorf("%w: private data can be set only in the Config.Setup hook", ErrInvalid)
	}
	c.privateData = slices.Clone(data)
	return nil
}
