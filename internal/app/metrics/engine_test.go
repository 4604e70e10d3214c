package metrics

import (
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/verbena-rdma/verbena"
)

func sentPackets(t *testing.T) float64 {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(collectEngine))
	families, err := registry.Gather()
	for _, family := range families {
		if family.GetName() == "verbena_engine_sent_packets_total" {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	t.Fatalf("the counter is missing: %v", err)
	return 0
}

// A server dials for a mesh, and closes that socket afterwards. Prometheus would take a fall for a restart.
func TestCountersOutlastTheirSockets(t *testing.T) {
	cfg := verbena.Config{Provider: verbena.ProviderSoft, Wire: verbena.WireDirect}
	ln, err := cfg.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	conn, err := cfg.Dial(t.Context(), ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	peer, err := ln.Accept(t.Context())
	if err = errors.Join(err, conn.Send(t.Context(), []byte("a"))); err != nil {
		t.Fatal(err)
	}
	open := sentPackets(t)
	if err := errors.Join(conn.Close(), peer.Close(), ln.Close()); err != nil {
		t.Fatal(err)
	}
	if closed := sentPackets(t); open == 0 || closed < open {
		t.Errorf("the counter went from %v to %v", open, closed)
	}
}
