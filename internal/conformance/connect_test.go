package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena"
)

var describesConnection = both(func(h *half) {
	h.cfg.SendDepth, h.cfg.RecvDepth = 5, 7
	c := h.connect()
	info := c.Info()
	h.want(info.Provider == verbena.ProviderSoft || info.Provider == verbena.ProviderVerbs, "provider %q", info.Provider)
	h.want(h.cfg.Provider == verbena.ProviderAuto || info.Provider == h.cfg.Provider,
		"asked for provider %s and got %s", h.cfg.Provider, info.Provider)
	h.want((info.Wire != "") == (info.Provider == verbena.ProviderSoft), "wire %q on %s", info.Wire, info.Provider)
	h.want(info.Encrypted == (h.cfg.Key != nil || h.cfg.TLS != nil), "Encrypted is %v", info.Encrypted)
	h.want(info.Wire == "" || h.cfg.Wire == verbena.WireAuto || info.Wire == h.cfg.Wire,
		"asked for wire %s and got %s", h.cfg.Wire, info.Wire)
	h.want(info.Device != "" && info.LinkLayer != "", "device %q, link layer %q", info.Device, info.LinkLayer)
	h.want(slices.Contains([]int{256, 512, 1024, 2048, 4096}, info.MTU), "MTU %d", info.MTU)
	h.want(info.LocalAddr.IsValid() && info.RemoteAddr.IsValid(), "from %v to %v", info.LocalAddr, info.RemoteAddr)
	h.want(info.SendDepth == 5 && info.RecvDepth == 7, "depths %d and %d, want 5 and 7", info.SendDepth, info.RecvDepth)
	h.want(info.MaxMessage == 4096 && info.MaxTransfer >= large, "limits %d and %d", info.MaxMessage, info.MaxTransfer)
	h.must(c.Err())
	h.exchange(c)
})

func privateData(dialed, accepted int) halves {
	play := func(h *half, ours, theirs []byte, limit int) *verbena.Conn {
		h.cfg.Setup = func(c *verbena.Conn) error {
			if err := c.SetPrivateData(make([]byte, limit+1)); !errors.Is(err, verbena.ErrTooLarge) {
				return &verbena.RejectedError{Reason: fmt.Sprintf("%d bytes of private data gave %v", limit+1, err)}
			}
			return c.SetPrivateData(ours)
		}
		c := h.connect()
		got := c.Info().PrivateData
		h.wantBytes(got, append(theirs, make([]byte, max(0, len(got)-len(theirs)))...))
		h.wantErr(c.SetPrivateData(nil), verbena.ErrInvalid)
		return c
	}
	return halves{
		dialer:   func(h *half) { h.exchange(play(h, pattern(1, dialed), pattern(2, accepted), 56)) },
		listener: func(h *half) { h.exchange(play(h, pattern(2, accepted), pattern(1, dialed), 196)) },
	}
}

var longReason = strings.Repeat("0123456789", 20)

var rejection = halves{
	dialer: func(h *half) {
		address := h.address()
		for request, reason := range map[string]string{
			"short": "not today", "long": longReason[:148], "secret": "the listener cannot set up a connection, and has logged why",
		} {
			_, err := end{cfg: h.cfg}.dialNamed(h.ctx, address, request)
			rejected, ok := errors.AsType[*verbena.RejectedError](err)
			// A device closes right after it rejects, and siw misses a reply that comes with the FIN.
			if !ok && h.cfg.Provider == verbena.ProviderVerbs && errors.Is(err, verbena.ErrRefused) {
				_, err = end{cfg: h.cfg}.dialNamed(h.ctx, address, request)
				rejected, ok = errors.AsType[*verbena.RejectedError](err)
			}
			h.want(ok && rejected.Reason == reason, "request %q gave %v, want a rejection for %q", request, err, reason)
		}
		c, err := end{cfg: h.cfg}.dialNamed(h.ctx, address, "welcome")
		h.must(err)
		h.exchange(h.adopt(c))
	},
	listener: func(h *half) {
		h.cfg.Setup = func(c *verbena.Conn) error {
			return map[string]error{
				"short":  fmt.Errorf("wrapped: %w", &verbena.RejectedError{Reason: "not today"}),
				"long":   &verbena.RejectedError{Reason: longReason},
				"secret": errors.New("not for the dialer to see"),
			}[nameOf(c)]
		}
		c := h.connect()
		h.want(nameOf(c) == "welcome", "Accept returned the connection for %q", nameOf(c))
		h.exchange(c)
	},
}

var valueFromHook = both(func(h *half) {
	h.cfg.Setup = func(c *verbena.Conn) error {
		if c.Value() == nil {
			c.SetValue(c)
		}
		return nil
	}
	c := h.connect()
	h.want(c.Value() == c, "the value is %v, want the connection that the hook got", c.Value())
	c.SetValue(7)
	h.want(c.Value() == 7, "the value is %v, want 7", c.Value())
	h.exchange(c)
})

const dialers = 8

var manyDials = halves{
	dialer: func(h *half) {
		address := h.address()
		h.parallel(dialers, func(i int) {
			name := fmt.Sprint("dialer ", i)
			c, err := end{cfg: h.cfg}.dialNamed(h.ctx, address, name)
			h.must(err)
			h.send(h.adopt(c), []byte("who am I?"))
			h.wantBytes(h.recv(c), []byte(name))
		})
	},
	listener: func(h *half) {
		h.listen()
		h.parallel(dialers, func(int) {
			c := h.accept()
			h.recv(c)
			h.send(c, []byte(nameOf(c)))
		})
		_, err := h.listener.Accept(h.soon())
		h.want(err != nil, "%d dials gave one more Accept", dialers)
	},
}

var listenerClosed = both(func(h *half) {
	c := h.connect()
	if h.role == listening {
		h.must(h.listener.Close())
		_, err := h.listener.Accept(h.ctx)
		h.wantErr(err, verbena.ErrClosed)
	}
	h.meet()
	h.exchange(c)
})
