//go:build linux

package main

import (
	"slices"
	"time"
)

const pingSize = 8

func medianRoundTrip(near, far *socket, duration time.Duration) time.Duration {
	onOwnThread(func() {
		for echo := (player{socket: far}); ; {
			echo.take()
			echo.give()
		}
	})

	pinger := player{socket: near}
	return medianTime(duration, func() {
		pinger.give()
		pinger.take()
	})
}

// medianTime repeats roundTrip for duration, after a warm-up.
func medianTime(duration time.Duration, roundTrip func()) time.Duration {
	// Room enough that no garbage collection runs meanwhile.
	trips := make([]time.Duration, 0, max(duration, warmUpTime)/(2*time.Microsecond))
	for _, phase := range []time.Duration{warmUpTime, duration} {
		trips = trips[:0]
		start := time.Now()
		for sent := time.Duration(0); sent < phase; {
			roundTrip()
			answered := time.Since(start)
			trips, sent = append(trips, answered-sent), answered
		}
	}
	slices.Sort(trips)
	return trips[len(trips)/2]
}

// A player is one end of a ping-pong.
type player struct {
	socket  *socket
	message [pingSize]byte
	packet  [pingSize + overhead]byte
}

func (p *player) give() {
	frame(p.packet[:], p.message[:])
	p.socket.send(piece(p.packet[:]))
}

func (p *player) take() { place(p.message[:], p.socket.receive(p.packet[:])) }
