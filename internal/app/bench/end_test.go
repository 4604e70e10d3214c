package bench

import (
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench/explain"
)

func TestEndTravelsInTheReply(t *testing.T) {
	want := explain.End{Interface: "enp3s0", InterfaceMTU: 1500, LinkGbps: 2.5, Buffer: 212992, OffloadOff: true, CountsDrops: true}
	bare, _ := marshalReply(verbena.Remote{})
	reply, err := appendEnd(bare, want)
	if got := parseEnd(reply); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for n := range reply {
		if got := parseEnd(reply[:n]); got != (explain.End{}) {
			t.Errorf("%d bytes gave %+v", n, got)
		}
	}
}

func TestServerDescribesItsEnd(t *testing.T) {
	outcome, err := newClient(t, honestly, Options{Ops: []Op{Write}, Iters: 5}).Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got, want := parseEnd(outcome.Info.PrivateData), describeEnd(outcome.Info); got.Buffer != want.Buffer || got.InterfaceMTU == 0 {
		t.Errorf("the server is %+v, and the client %+v", got, want)
	}
	if x := outcome.Explanation; x == nil || x.Mode != "bw" || !x.Loopback || x.LimitGbps != nil {
		t.Errorf("the explanation is %+v", x)
	}
}
