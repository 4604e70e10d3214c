package stream_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func echoBody(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = w.Write(body)
}

func TestHTTP(t *testing.T) {
	for _, c := range []struct {
		proto string
		tls   bool
	}{{"HTTP/1.1", false}, {"HTTP/1.1", true}, {"HTTP/2.0", true}} {
		t.Run(fmt.Sprintf("%s,TLS=%v", c.proto, c.tls), func(t *testing.T) {
			server := &httptest.Server{
				Listener: listen(t, withBuffer(64<<10)), EnableHTTP2: c.proto == "HTTP/2.0",
				Config: &http.Server{Handler: http.HandlerFunc(echoBody), ReadTimeout: patience, WriteTimeout: patience},
			}
			if c.tls {
				server.StartTLS()
			} else {
				server.Start()
			}
			defer server.Close()
			client := server.Client()
			transport := client.Transport.(*http.Transport)
			transport.DialContext, transport.MaxConnsPerHost = dialStream, 2
			if c.tls {
				transport.TLSClientConfig.ServerName = "127.0.0.1" // in httptest's certificate, unlike a device's address
			}

			var group errgroup.Group
			for i := range 21 {
				group.Go(func() error {
					body := pattern(byte(i), 1<<i-1)
					response, err := client.Post(server.URL, "application/octet-stream", bytes.NewReader(body))
					if err != nil {
						return err
					}
					defer response.Body.Close()
					if response.Proto != c.proto || (response.TLS != nil) != c.tls {
						t.Errorf("the answer came by %s, with TLS %v", response.Proto, response.TLS != nil)
					}
					return readAll(t, response.Body, body)
				})
			}
			expect.OK(t, group.Wait())
		})
	}
}

// The server has written all of a response, and closes, long before a slow link has carried it.
func TestSlowDownloadOutlastsPeerTimeout(t *testing.T) {
	if underTest.Provider != verbena.ProviderSoft {
		t.Skip("the slow link is a tap or a relay")
	}
	// The tap holds up a whole batch of packets, which must be a small part of the timeout.
	const timeout, packets = 2 * time.Second, 3000
	body := pattern(1, packets*4096)
	cfg := withBuffer(2 * len(body))
	cfg.RDMA.PeerTimeout = timeout
	ln := listen(t, cfg)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })}
	go func() { _ = server.Serve(ln) }()
	defer server.Close()

	slow := withBuffer(2 * len(body))
	address := ln.Addr().String()
	if underTest.Wire == verbena.WireIWARP {
		address = slowRelay(t, address)
	} else {
		slow.RDMA.Tap = func([]byte) { time.Sleep(time.Millisecond) }
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return slow.Dial(ctx, address) },
	}}
	response, err := client.Get("http://" + address)
	expect.OK(t, err)
	defer response.Body.Close()
	expect.OK(t, readAll(t, response.Body, body))
}
