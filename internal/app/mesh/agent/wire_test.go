package agent

import (
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
)

func TestAnOrderNamesItsWire(t *testing.T) {
	sender, _ := open(t, startAgent(t, token))
	_, order := open(t, startAgent(t, token))
	for asked, want := range map[verbena.Wire]verbena.Wire{
		"":                 verbena.WireDirect, // as a leader of the first release expects
		verbena.WireDirect: verbena.WireDirect,
		verbena.WireIWARP:  verbena.WireIWARP,
	} {
		order.Wire = asked
		if got := sender.Measure(t.Context(), order); got.Err != "" || got.Gbps <= 0 || got.Wire != want {
			t.Errorf("for %q got %+v, want %s", asked, got, want)
		}
	}
	order.Wire = "pigeon"
	if got := sender.Measure(t.Context(), order); !strings.Contains(got.Err, `no wire "pigeon"`) {
		t.Errorf("got %+v", got)
	}
}

func TestAnAgentKeepsToItsOwnWire(t *testing.T) {
	a := &Agent{Config: verbena.Config{Wire: verbena.WireRoCE}}
	port := Port{Wires: a.wires()}
	if got := a.wireFor(verbena.WireIWARP); got != verbena.WireRoCE || port.Takes(verbena.WireIWARP) || port.Takes(verbena.WireDirect) {
		t.Errorf("it uses %s, and lists %v", got, port.Wires)
	}
}
