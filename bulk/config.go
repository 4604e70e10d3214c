package bulk

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/progress"
)

const (
	// MaxNotice is the most bytes in a notice.
	MaxNotice = 4096

	maxLinks           = 32
	maxConnsPerLink    = 8
	defaultPeerTimeout = 10 * time.Second
)

// ErrRestarted means that the peer is not the engine that it was: a [Remote] is from an earlier run
// of it, or it has restarted during the connection.
var ErrRestarted = errors.New("the peer has restarted")

// A Config holds the options of an engine. The zero value is ready to use.
type Config struct {
	// ConnsPerLink is how many connections a dialer opens on each link, at most 8. Each can use a
	// core at both ends. By default it is half the cores, and at most 4.
	ConnsPerLink int

	// Ticket must be the same at both ends. A listener refuses any other dialer before it spends
	// memory on it, and that gets [verbena.ErrAuth]. Unlike a key it works on cards, but it is sent
	// in the clear, and so keeps out only those who cannot read the traffic.
	Ticket [16]byte

	// RDMA has the key, and chooses the provider and the wire. Its PeerTimeout is how long every link
	// may be silent, and its Warn also hears of links that fail and heal. An engine needs SendDepth,
	// RecvDepth, MaxMessage, Domain, Queue and Setup for itself, so leave those unset.
	RDMA verbena.Config
}

// withDefaults returns a checked copy of cfg with every default filled in.
func (cfg Config) withDefaults() (Config, error) {
	r := &cfg.RDMA
	switch {
	case cfg.ConnsPerLink < 0 || cfg.ConnsPerLink > maxConnsPerLink:
		return cfg, invalid("ConnsPerLink is %d; use 1 to %d", cfg.ConnsPerLink, maxConnsPerLink)
	case r.SendDepth != 0, r.RecvDepth != 0, r.MaxMessage != 0, r.Domain != nil, r.Queue != nil, r.Setup != nil:
		return cfg, invalid("an engine sets SendDepth, RecvDepth, MaxMessage, Domain, Queue and Setup itself; leave them out of Config.RDMA")
	}
	cfg.ConnsPerLink = cmp.Or(cfg.ConnsPerLink, min(max(progress.Cores()/2, 1), 4))
	r.PeerTimeout = cmp.Or(r.PeerTimeout, defaultPeerTimeout)
	r.SendDepth, r.RecvDepth, r.Domain = maxChunks+messageSlots, messageSlots, new(verbena.Domain)
	if r.Warn == nil {
		r.Warn = func(message string) { log.Print("verbena: ", message) }
	}
	return cfg, nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", verbena.ErrInvalid, fmt.Sprintf(format, args...))
}
