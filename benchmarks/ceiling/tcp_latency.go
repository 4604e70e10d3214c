//go:build linux

package main

import (
	"log"
	"time"
)

// A tcpPlayer is one end of a ping-pong on TCP.
type tcpPlayer struct {
	socket  tcpSocket
	message [pingSize]byte
	frame   [pingSize + frameOverhead]byte
}

func (p *tcpPlayer) give() {
	putFrame(p.frame[:], p.message[:], 0)
	p.socket.write(piece(p.frame[:]))
}

// take reports false at the end of the stream.
func (p *tcpPlayer) take() bool {
	return p.socket.readFull(piece(p.frame[:])) && len(placeFrames(p.message[:], p.frame[:])) == 0
}

func tcpRoundTrip(s tcpSocket, duration time.Duration) time.Duration {
	pinger := tcpPlayer{socket: s}
	return medianTime(duration, func() {
		if pinger.give(); !pinger.take() {
			log.Fatal("the peer left")
		}
	})
}

func echoFrames(s tcpSocket) {
	for echo := (tcpPlayer{socket: s}); echo.take(); {
		echo.give()
	}
}
