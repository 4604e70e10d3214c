package channel

import (
	"context"
	"errors"
	"time"
)

const proofTimeout = 10 * time.Second

// greet is the dialer's handshake on a carrier that has no private data.
func (c *Channel) greet(ctx context.Context, opts Options) error {
	g := newGreeter(opts)
	if err := c.carrier.send(ctx, g.signedHello()); err != nil {
		return err
	}
	answer, err := c.awaitHello(ctx)
	if errors.Is(err, ErrCut) { // as a listener treats a stranger
		return ErrWrongKey
	} else if err != nil {
		return err
	}
	return c.join(ctx, g, answer)
}

// join is the dialer's handshake from the listener's hello on. It starts the channel.
func (c *Channel) join(ctx context.Context, g *greeter, answer []byte) error {
	hello, _, err := cutHello(answer)
	if err != nil {
		return err
	}
	if c.out.sealer, c.in.sealer, err = g.agree(hello, true); err != nil {
		return err
	}
	if err := c.offerRing(ctx); err != nil { // iWARP needs the dialer to send first
		return err
	}
	if err := c.awaitRing(ctx); err != nil {
		return err
	}
	c.start()
	return nil
}

// awaitGreeting is the listener's side of greet, up to the dialer's proof.
func (c *Channel) awaitGreeting(ctx context.Context, opts Options) error {
	theirs, err := c.awaitHello(ctx)
	if err != nil {
		return err
	}
	ours, err := c.answerHello(opts, theirs)
	if err != nil {
		return err
	}
	return c.carrier.send(ctx, ours)
}

func (c *Channel) awaitHello(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	hello, err := c.carrier.receive(ctx)
	return hello, cutIfEOF(err)
}

// answerHello checks the dialer's hello, derives the keys, and returns the listener's.
func (c *Channel) answerHello(opts Options, signed []byte) ([]byte, error) {
	hello, err := opts.checkSignedHello(signed)
	if err != nil {
		return nil, err
	}
	g := newGreeter(opts)
	c.out.sealer, c.in.sealer, err = g.agree(hello, false)
	return g.hello, err
}

// admit starts the channel of a dialer that has proved the key, or else ends it.
func (c *Channel) admit(ctx context.Context) (*Channel, error) {
	if err := c.offerRing(ctx); err != nil {
		c.Abort(err)
		return nil, err
	}
	c.start()
	return c, nil
}

// offerRing registers this end's buffers, and tells the peer where to write.
func (c *Channel) offerRing(ctx context.Context) (err error) {
	var address []byte
	if c.out.ring, c.in.ring, address, err = c.carrier.openRings(c.out.written); err != nil {
		return err
	}
	return c.carrier.send(ctx, c.out.sealControl(kindRing, 0, address))
}

// awaitRing takes the peer's first sealed message, which proves that it has the key.
func (c *Channel) awaitRing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	switch err := c.step(ctx); {
	case errors.Is(err, ErrForged):
		return ErrWrongKey
	case errors.Is(err, context.DeadlineExceeded):
		return errUnproven
	default:
		return err
	}
}

var errUnproven = errors.New("the other end connected, but did not prove that it has the key")
