package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/output"
)

const (
	writeSize = 1 << 20
	// The first byte of a write says whether the server answers it.
	unanswered, answered = 0, 1

	page = "hello, world\n"
)

var works = map[string]struct {
	serve   func(net.Listener)
	measure func() output.Figures
}{
	"writes":      {serveWrites, measureWrites},
	"http":        {serveHTTP, measureHTTP},
	"connections": {serveConnections, measureConnections},
}

// perSecond repeats step for a warm-up and then for the duration. Each of the two ends with a last step.
func perSecond(step func(last bool)) (rate float64) {
	for _, phase := range []time.Duration{warmUp, *duration} {
		start, steps := time.Now(), 0
		for last := false; !last; steps++ {
			last = time.Since(start) >= phase
			step(last)
		}
		rate = float64(steps) / time.Since(start).Seconds()
	}
	return rate
}

func serveWrites(ln net.Listener) {
	c, buf := must(ln.Accept()), make([]byte, writeSize)
	for {
		if _, err := io.ReadFull(c, buf); err != nil {
			return // the client reports a failure
		}
		if buf[0] == answered {
			must(c.Write(buf[:1]))
		}
	}
}

func measureWrites() output.Figures {
	c, buf := must(connect()), bytes.Repeat([]byte{0xa5}, writeSize)
	rate := perSecond(func(last bool) {
		if buf[0] = unanswered; last {
			buf[0] = answered
		}
		must(c.Write(buf))
		if last {
			must(io.ReadFull(c, buf[:1]))
		}
	})
	return output.Figures{MsgPerSecond: rate, Gbps: rate * writeSize * 8 / 1e9}
}

func serveHTTP(ln net.Listener) {
	check(http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		must(io.WriteString(w, page))
	})))
}

func measureHTTP() output.Figures {
	client := http.Client{Transport: &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return connect() },
		MaxConnsPerHost: 1,
	}}
	return output.Figures{MsgPerSecond: perSecond(func(bool) {
		response, err := client.Get("http://" + *dial + "/")
		check(err)
		if body := must(io.ReadAll(response.Body)); string(body) != page {
			log.Fatalf("the page is %q", body)
		}
		check(response.Body.Close())
	})}
}

func serveConnections(ln net.Listener) {
	for {
		c := must(ln.Accept())
		go func() {
			b := make([]byte, 1)
			must(io.ReadFull(c, b))
			must(c.Write(b))
			_, _ = c.Read(b) // until the client has closed
			_ = c.Close()
		}()
	}
}

func measureConnections() output.Figures {
	b := make([]byte, 1)
	return output.Figures{MsgPerSecond: perSecond(func(bool) {
		c := must(connect())
		must(c.Write(b))
		must(io.ReadFull(c, b))
		check(c.Close())
	})}
}
