package serve

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/net/netutil"

	"github.com/verbena-rdma/verbena/internal/app/metrics"
	"github.com/verbena-rdma/verbena/internal/host"
)

const (
	maxScrapers     = 64
	maxScrapeHeader = 16 << 10
	scrapeTime      = 30 * time.Second
	scrapeHeadTime  = 5 * time.Second
)

func (s *Server) listenForScrapers(address string) error {
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("serve metrics: %w; give --metrics another address", err)
	}
	s.scrapers = netutil.LimitListener(ln, maxScrapers)
	return nil
}

// MetricsAddr returns where the metrics are served, or nil.
func (s *Server) MetricsAddr() net.Addr {
	if s.scrapers == nil {
		return nil
	}
	return s.scrapers.Addr()
}

// serveMetrics answers those whom the server would serve without a key, until ctx ends.
func (s *Server) serveMetrics(ctx context.Context) {
	pages := http.NewServeMux()
	pages.Handle("GET /metrics", metrics.Handler(host.Live(), s.load))
	pages.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	web := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			scraper, _ := netip.ParseAddrPort(r.RemoteAddr)
			if err := s.admits(scraper.Addr()); err != nil {
				http.Error(w, describe(err), http.StatusForbidden)
				return
			}
			pages.ServeHTTP(w, r)
		}),
		MaxHeaderBytes: maxScrapeHeader, ReadTimeout: scrapeHeadTime, WriteTimeout: scrapeTime,
		ErrorLog: log.New(io.Discard, "", 0), // it would print what strangers cause, unthrottled
	}
	web.SetKeepAlivesEnabled(false) // idle ones would use up the places
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	if err := web.Serve(s.scrapers); ctx.Err() == nil {
		s.warnings.Print(fmt.Sprintf("metrics are no longer served: %v", err))
	}
}

func (s *Server) load() metrics.Load {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return metrics.Load{
		Connections: s.ledger.connections, Memory: int64(s.ledger.memory),
		Accepted: s.accepted.Load(), Refused: s.refused.Load(),
	}
}
