package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestPlan(t *testing.T) {
	for want, opts := range map[string]Options{
		"write bw 65536, read bw 65536, send bw 65536, atomic bw 8, write lat 8, read lat 8, send lat 8, atomic lat 8": {},

		"send bw 100, atomic bw 8": {Ops: []Op{Send, Atomic}, Size: 100, Bidirectional: true},
		"read lat 8":               {Ops: []Op{Read}, Mode: Latency, Conns: 1, Depth: 1},
	} {
		var got []string
		for _, r := range opts.plan() {
			got = append(got, fmt.Sprint(r.op, r.mode, r.size))
		}
		if got := strings.Join(got, ", "); got != want || opts.Check() != nil {
			t.Errorf("%+v plans %s, want %s; Check = %v", opts, got, want, opts.Check())
		}
	}
	if all := (Options{AllSizes: true}).sizes(Write, Latency); len(all) != 23 || all[0] != 2 || all[22] != 1<<23 {
		t.Errorf("all sizes are %v", all)
	}
}

func TestEveryPlannedRequestIsValidAndBounded(t *testing.T) {
	for _, opts := range everyKind() {
		for _, opts.Size = range []int64{1, 267_000, maxSize} { // the second would get a window of stampPeriod
			for _, opts.Conns = range []int{1, 10_000, maxConns} {
				for _, opts.Verify = range []bool{false, true} {
					r := opts.plan()[0]
					r.target.Len = unlimited
					if err := r.check(); err != nil || r.window%stampPeriod == 0 && r.verify {
						t.Errorf("%+v plans %+v: %v", opts, r, err)
					}
					if local := r.layout(client).localSize; local > int64(max(verifyBudget, r.stride()+cacheLine)) {
						t.Errorf("%+v takes %d bytes", opts, local)
					}
				}
			}
		}
	}
}

func TestMinimumAppliesToEachOperationsBestSize(t *testing.T) {
	results := []Result{
		{Op: Write, Gbps: new(0.1)}, {Op: Write, Gbps: new(9.0)}, {Op: Read, Gbps: new(4.0)}, {Op: Atomic, Gbps: new(0.01)},
	}
	for _, test := range []struct {
		ops  []Op
		pass bool
	}{{[]Op{Write, Atomic}, true}, {[]Op{Write, Read}, false}, {[]Op{Atomic}, false}} {
		if err := (Options{Ops: test.ops, MinGbps: 5}).checkMinimum(results); (err == nil) != test.pass {
			t.Errorf("%v: checkMinimum = %v", test.ops, err)
		}
	}
}

func TestFigures(t *testing.T) {
	bandwidth := Result{Size: 1000}
	if bandwidth.setBandwidth(2e6, 2*time.Second); *bandwidth.Gbps != 8 || *bandwidth.MsgPerSecond != 1e6 {
		t.Errorf("got %v Gb/s and %v a second, want 8 and 1e6", *bandwidth.Gbps, *bandwidth.MsgPerSecond)
	}
	trips := newRoundTrips()
	for i := range 1000 {
		trips.record(time.Duration(2 * (i + 1)))
	}
	for op, want := range map[Op]string{Write: "0.5 0.99 0.999", Send: "0.5 0.99 0.999", Read: "1 1.98 1.998", Atomic: "1 1.98 1.998"} {
		r := Result{Op: op}
		r.setLatency(trips)
		if got := fmt.Sprint(*r.P50, *r.P99, *r.P999); got != want {
			t.Errorf("%v: percentiles are %s, want %s", op, got, want)
		}
	}
}

func TestPacedDepth(t *testing.T) {
	for name, test := range map[string]struct {
		completed uint64
		elapsed   time.Duration
		want      int
	}{
		"the start":           {0, 0, 1},
		"a burst":             {3, time.Microsecond, 4},
		"a fast link":         {1000, 50 * time.Millisecond, 128},
		"20 messages each 1s": {200, 10 * time.Second, 11},
	} {
		if got := pacedDepth(128, test.completed, test.elapsed); got != test.want {
			t.Errorf("%s: depth = %d, want %d", name, got, test.want)
		}
	}
}
