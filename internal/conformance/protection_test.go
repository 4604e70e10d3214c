package conformance

import (
	"math"

	"github.com/verbena-rdma/verbena"
)

const (
	readOnly  = verbena.RemoteRead | verbena.ReadOnly
	writeOnly = verbena.RemoteWrite

	// A guarded region is the middle third of a buffer. An access to it fits one
	// packet, as a device may check a longer one packet by packet.
	guardedBytes = 64
)

// An attempt is one access to remote memory.
type attempt func(h *half, c *verbena.Conn, local verbena.Slice, remote verbena.Remote) error

func writing(h *half, c *verbena.Conn, local verbena.Slice, remote verbena.Remote) error {
	err := c.Write(h.ctx, local, remote)
	if err == nil && !c.Info().ConfirmsDelivery {
		return h.ending(c)
	}
	return err
}

func reading(h *half, c *verbena.Conn, local verbena.Slice, remote verbena.Remote) error {
	return c.Read(h.ctx, local, remote)
}

func adding(h *half, c *verbena.Conn, _ verbena.Slice, remote verbena.Remote) error {
	_, err := c.FetchAdd(h.ctx, remote, 1)
	return err
}

func asOffered(*verbena.Remote)     {}
func wrongKey(r *verbena.Remote)    { r.Key ^= 0x55 }
func pastEnd(r *verbena.Remote)     { r.Addr++ }
func beforeStart(r *verbena.Remote) { r.Addr -= 8 }
func wrapping(r *verbena.Remote)    { r.Addr = math.MaxUint64 - 7 }

// denied checks that an access fails, touches no memory, and ends its own
// connection and no other.
func denied(rights verbena.Access, try attempt, spoil func(*verbena.Remote)) halves {
	return halves{
		dialer: func(h *half) {
			bystander, c := h.connect(), h.connect()
			local, remote := h.region(c, pattern(1, guardedBytes), verbena.LocalOnly), h.offered()
			spoil(&remote)
			h.wantErr(try(h, c, whole(local), remote), verbena.ErrAccess)
			h.wantErr(h.ending(c), verbena.ErrAccess)
			h.wantErr(c.Send(h.ctx, nil), verbena.ErrAccess)
			h.wantBytes(local.Bytes(), pattern(1, guardedBytes))
			h.exchange(bystander)
		},
		listener: func(h *half) {
			bystander, c := h.connect(), h.connect()
			buf := pattern(2, 3*guardedBytes)
			r, err := c.Register(buf[guardedBytes:2*guardedBytes], rights)
			h.must(err)
			h.tellRemote(c, r)
			_ = h.ending(c) // not every device tells the responder why
			h.wantBytes(buf, pattern(2, 3*guardedBytes))
			h.exchange(bystander)
		},
	}
}

var isolatedKeys = halves{
	dialer: func(h *half) {
		owner, other := h.connect(), h.connect()
		src, remote := h.region(owner, pattern(1, guardedBytes), verbena.LocalOnly), h.offered()
		h.wantErr(other.Write(h.ctx, whole(src), remote), verbena.ErrInvalid) // nor is a local region shared
		h.wantErr(writing(h, other, whole(h.zeros(other, guardedBytes)), remote), verbena.ErrAccess)
		h.must(owner.Read(h.ctx, whole(src), remote))
		h.wantBytes(src.Bytes(), pattern(2, guardedBytes))
	},
	listener: func(h *half) {
		owner, other := h.connect(), h.connect()
		_, err := other.Remote(h.offer(owner, pattern(2, guardedBytes), readWrite))
		h.wantErr(err, verbena.ErrInvalid)
		_ = h.ending(other)
	},
}

func (h *half) shareDomain() *verbena.Domain {
	h.cfg.Domain = new(verbena.Domain)
	h.cleanup(h.cfg.Domain.Close)
	return h.cfg.Domain
}

var sharedDomain = halves{
	dialer: func(h *half) {
		domain := h.shareDomain()
		first, second := h.connect(), h.connect()
		local, remote := h.region(first, pattern(1, 5000), verbena.LocalOnly), h.offered()
		h.must(first.Write(h.ctx, whole(local), remote))
		h.must(first.Close())
		h.meet()

		// The regions at both ends have outlived the connections that made them.
		clear(local.Bytes())
		h.must(second.Read(h.ctx, whole(local), remote))
		h.wantBytes(local.Bytes(), pattern(1, 5000))
		h.wantErr(domain.Close(), verbena.ErrBusy)
		h.must(second.Close())
		h.must(domain.Close())
		_, err := domain.Alloc(1, verbena.LocalOnly)
		h.wantErr(err, verbena.ErrClosed)
	},
	listener: func(h *half) {
		h.shareDomain()
		first, _ := h.connect(), h.connect()
		h.offer(first, make([]byte, 5000), readWrite)
		h.wantEOF(h.ending(first))
		h.must(first.Close())
		h.meet()
	},
}
