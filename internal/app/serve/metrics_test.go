package serve

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/rping"
)

func withMetrics(t *testing.T) func(*Server) {
	return func(s *Server) {
		if err := s.listenForScrapers("127.0.0.1:0"); err != nil {
			t.Fatal(err)
		}
	}
}

func asStranger(s *Server) {
	admits := s.admits
	s.admits = func(netip.Addr) error { return admits(netip.MustParseAddr("203.0.113.9")) }
}

func (s *testServer) scrape() (status int, page string) {
	s.t.Helper()
	response, err := http.Get("http://" + s.MetricsAddr().String() + "/metrics")
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func (s *testServer) metric(name string) float64 {
	s.t.Helper()
	_, page := s.scrape()
	match := regexp.MustCompile(`(?m)^verbena_` + regexp.QuoteMeta(name) + ` (.*)$`).FindStringSubmatch(page)
	if match == nil {
		s.t.Fatalf("no %s in:\n%s", name, page)
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func (s *testServer) awaitMetric(name string, want float64) {
	s.t.Helper()
	for start := time.Now(); s.metric(name) != want; time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			s.t.Fatalf("%s = %v, want %v", name, s.metric(name), want)
		}
	}
}

func TestCountersOutliveTheirConnection(t *testing.T) {
	s := startServer(t, DefaultLimits, withMetrics(t))
	before := s.metric("engine_sent_packets_total")
	conn, err := s.dial("")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := rping.Ping(t.Context(), conn, rping.Options{Count: 10, Size: 64, Timeout: patience}); err != nil {
		t.Fatal(err)
	}
	s.awaitMetric("serve_connections", 1)
	const fromServer = 10 * 4 // a READ, a WRITE and two messages
	conn.Close()
	s.awaitMetric("serve_connections", 0)
	if sent := s.metric("engine_sent_packets_total") - before; sent < fromServer {
		t.Errorf("%v packets sent, want at least %d", sent, fromServer)
	}
	s.awaitMetric("serve_accepted_total", 1)
}

func TestDropsCountWithoutAConnection(t *testing.T) {
	s := startServer(t, DefaultLimits, withMetrics(t))
	conn, err := net.Dial("udp", s.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	const malformed = `engine_dropped_packets_total{reason="malformed"}`
	before := s.metric(malformed) // the engine's counters are the whole process's
	_, _ = conn.Write([]byte("not RoCE"))
	s.awaitMetric(malformed, before+1)
}

func TestMetricsHaveTheSameGate(t *testing.T) {
	for _, key := range [][]byte{nil, make([]byte, verbena.KeySize)} {
		status, page := startServer(t, DefaultLimits, withMetrics(t), asStranger, func(s *Server) { s.key = key }).scrape()
		if status != http.StatusForbidden || !strings.Contains(page, "--allow") {
			t.Errorf("with a key of %d bytes, status %d: %s", len(key), status, page)
		}
	}
}
