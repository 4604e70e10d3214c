package peer

import (
	"context"
	"errors"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/rping"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	smallPing, smallPings = rping.DefaultSize, 3
	// Enough packets for a device's counters to show a loss of 1%.
	largePing, largePings = 60000, 20

	tripMagic = Magic + "T"
)

// tripData is a round trip's private data. It lets the server say that the request
// arrived, which tells the way of a block even between two devices.
func tripData(t token, which tripID) []byte {
	return append(append([]byte(tripMagic), byte(which)), t[:]...)
}

// extraTripData is for a trip that the server's review has no place for. So it names its session
// only at the end, where a server with a key looks.
func extraTripData(t token) []byte { return append(tripData(token{}, asConfigured), t[:]...) }

func extraTripToken(data []byte) (t token) {
	copy(t[:], data[len(tripData(t, asConfigured)):])
	return t
}

func parseTripData(data []byte) (t token, which tripID, ok bool) {
	const tokenAt = len(tripMagic) + 1
	if len(data) < tokenAt+len(t) || string(data[:len(tripMagic)]) != tripMagic {
		return t, 0, false
	}
	which = tripID(data[len(tripMagic)])
	return token(data[tokenAt:]), which, which < trips
}

// roundTrip pings. Without private data the server may be rping, which takes no large ping.
func (x *examination) roundTrip(ctx context.Context, cfg verbena.Config, privateData []byte) *trip {
	cfg.Setup = func(conn *verbena.Conn) error { return conn.SetPrivateData(privateData) }
	conn, err := cfg.Dial(ctx, x.remote.String())
	if err != nil {
		return &trip{stage: connecting, err: err}
	}
	defer conn.Close()
	t := &trip{info: conn.Info(), stage: pingingSmall}
	summary, err := rping.Ping(ctx, conn, rping.Options{Count: smallPings, Size: smallPing, Timeout: cfg.PeerTimeout})
	if t.small = summary.Min; err == nil && privateData != nil {
		t.stage = pingingLarge
		enough, cancel := context.WithCancel(ctx)
		defer cancel()
		var spent time.Duration
		summary, err = rping.Ping(enough, conn, rping.Options{
			Count: largePings, Size: largePing, Timeout: cfg.PeerTimeout,
			OnEcho: func(_ int, elapsed time.Duration) {
				if spent += elapsed; spent > lossTime {
					cancel()
				}
			},
		})
		t.large = summary.Min
	}
	if t.err = err; err != nil {
		conn.Abort() // or Close would wait for what cannot be delivered
	} else {
		t.stage = finished
	}
	return t
}

func (t *trip) failed() bool { return t != nil && t.stage != finished }

// unanswered reports whether the connection request was lost or refused on the way,
// as opposed to failing on this machine or being rejected by the server.
func (t *trip) unanswered() bool {
	return t.failed() && t.stage == connecting &&
		(errors.Is(t.err, verbena.ErrTimeout) || errors.Is(t.err, verbena.ErrRefused) || errors.Is(t.err, udp.ErrBlocked))
}

// stalled reports whether it connected, and then failed.
func (t *trip) stalled() bool { return t.failed() && t.stage != connecting }
