package conformance

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	everyRight = verbena.RemoteRead | verbena.RemoteWrite | verbena.RemoteAtomic
	readWrite  = verbena.RemoteRead | verbena.RemoteWrite

	// moment is how long a case waits to see that something does not happen.
	moment = 50 * time.Millisecond
)

// connect makes a connection with h.cfg. Both halves call it.
func (h *half) connect() *verbena.Conn {
	if h.role == listening {
		h.listen()
		return h.accept()
	}
	c, err := h.cfg.Dial(h.ctx, h.address())
	h.must(err)
	return h.adopt(c)
}

// listen opens the case's listener on the first call, and answers one call of address.
func (h *half) listen() {
	if h.listener == nil {
		ln, err := h.cfg.Listen(netip.AddrPortFrom(h.host, 0).String())
		h.must(err)
		h.listener = ln
		h.cleanup(ln.Close)
	}
	h.tell(h.listener.Addr().Port())
}

func (h *half) address() string { return netip.AddrPortFrom(h.host, hear[uint16](h)).String() }

func (h *half) accept() *verbena.Conn {
	c, err := h.listener.Accept(h.ctx)
	h.must(err)
	return h.adopt(c)
}

func (h *half) adopt(c *verbena.Conn) *verbena.Conn {
	h.cleanup(c.Close)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns = append(h.conns, c)
	return c
}

// connectReceiving connects with receives of its own, which post makes of a new
// region of size bytes.
func (h *half) connectReceiving(size int, post func(*verbena.Region) []verbena.Op) (*verbena.Conn, *verbena.Region) {
	regions := make(chan *verbena.Region, 8) // the hook may also run for attempts that come to nothing
	h.cfg.Setup = func(c *verbena.Conn) error {
		r, err := c.Alloc(size, verbena.LocalOnly)
		if err != nil {
			return err
		}
		regions <- r
		_, err = c.Post(post(r))
		return err
	}
	c := h.connect()
	r := <-regions
	for len(regions) > 0 {
		r = <-regions
	}
	return c, r
}

// receives returns n receives of size bytes each, back to back, with IDs from 0.
func receives(n, size int) func(*verbena.Region) []verbena.Op {
	return func(r *verbena.Region) []verbena.Op {
		ops := make([]verbena.Op, n)
		for i := range ops {
			ops[i] = verbena.Op{Kind: verbena.OpRecv, ID: uint64(i), Local: r.Slice(i*size, size)}
		}
		return ops
	}
}

// pattern returns n bytes that depend on seed alone, so that both halves know them.
func pattern(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b)
	return b
}

// region returns a new region that holds a copy of contents.
func (h *half) region(c *verbena.Conn, contents []byte, access verbena.Access) *verbena.Region {
	if !c.Info().ConfirmsDelivery && access == verbena.LocalOnly {
		access = verbena.ReadTarget
	}
	r, err := c.Alloc(len(contents), access)
	h.must(err)
	copy(r.Bytes(), contents)
	return r
}

func (h *half) zeros(c *verbena.Conn, n int) *verbena.Region {
	return h.region(c, make([]byte, n), verbena.LocalOnly)
}

func whole(r *verbena.Region) verbena.Slice { return r.Slice(0, r.Len()) }

// offer makes a region and tells the other half, which calls offered.
func (h *half) offer(c *verbena.Conn, contents []byte, access verbena.Access) *verbena.Region {
	r := h.region(c, contents, access)
	h.tellRemote(c, r)
	return r
}

func (h *half) tellRemote(c *verbena.Conn, r *verbena.Region) {
	remote, err := c.Remote(r)
	h.must(err)
	h.tell(remote)
}

func (h *half) offered() verbena.Remote { return hear[verbena.Remote](h) }

func (h *half) wantBytes(got, want []byte) {
	h.want(len(got) == len(want), "got %d bytes, want %d", len(got), len(want))
	if bytes.Equal(got, want) {
		return
	}
	i := 0
	for i < len(got)-1 && got[i] == want[i] {
		i++
	}
	h.want(false, "byte %d of %d is %#02x, want %#02x", i, len(got), got[i], want[i])
}

func (h *half) send(c *verbena.Conn, msg []byte) { h.must(c.Send(h.ctx, msg)) }

func (h *half) recv(c *verbena.Conn) []byte {
	buf := make([]byte, c.Info().MaxMessage)
	n, err := c.Recv(h.ctx, buf)
	h.must(err)
	return buf[:n]
}

// exchange shows that c carries a message each way. Both halves call it.
func (h *half) exchange(c *verbena.Conn) {
	if h.role == dialing {
		h.send(c, []byte("ping"))
		h.wantBytes(h.recv(c), []byte("pong"))
		return
	}
	h.wantBytes(h.recv(c), []byte("ping"))
	h.send(c, []byte("pong"))
}

func (h *half) post(c *verbena.Conn, ops ...verbena.Op) {
	n, err := c.Post(ops)
	h.want(n == len(ops) && err == nil, "Post started %d of %d operations: %v", n, len(ops), err)
}

// A waiter is a Conn or a Queue.
type waiter interface {
	Wait(context.Context, []verbena.Completion) (int, error)
}

// collect waits for exactly n completions, of any outcome.
func (h *half) collect(from waiter, n int) []verbena.Completion {
	done := make([]verbena.Completion, n)
	for have := 0; have < n; {
		more, err := from.Wait(h.ctx, done[have:])
		h.want(err == nil, "after %d of %d completions: %v", have, n, err)
		have += more
	}
	return done
}

// complete waits for ops, which must succeed in order.
func (h *half) complete(c *verbena.Conn, ops ...verbena.Op) {
	for i, got := range h.collect(c, len(ops)) {
		want := verbena.Completion{Kind: ops[i].Kind, ID: ops[i].ID, Len: ops[i].Local.Len(), Conn: c}
		for _, s := range ops[i].More {
			want.Len += s.Len()
		}
		h.wantCompletion(got, want)
	}
}

func (h *half) run(c *verbena.Conn, ops ...verbena.Op) {
	h.post(c, ops...)
	h.complete(c, ops...)
}

func (h *half) wantCompletion(got, want verbena.Completion) {
	h.want(got == want, "got completion %+v, want %+v", got, want)
}

// wantNoCompletion checks that c is up and has nothing to report.
func (h *half) wantNoCompletion(c *verbena.Conn) {
	var done [1]verbena.Completion
	n, err := c.Poll(done[:])
	h.want(n == 0 && err == nil, "Poll gave %+v and error %v, want nothing", done[:n], err)
}

// ending waits for c to end, and returns why it did.
func (h *half) ending(c *verbena.Conn) error {
	select {
	case <-c.Done():
	case <-h.ctx.Done():
		h.want(false, "the connection did not end")
	}
	h.want(c.Err() != nil, "Done is closed and Err is nil")
	return c.Err()
}

// wantEOF insists on the bare value, which programs compare with ==.
func (h *half) wantEOF(err error) {
	h.want(err == io.EOF, "got error %v, want io.EOF", err) //nolint:errorlint // see above
}

// soon returns a context that ends in a moment.
func (h *half) soon() context.Context {
	ctx, cancel := context.WithTimeout(h.ctx, moment)
	h.cleanup(func() error { cancel(); return nil })
	return ctx
}
