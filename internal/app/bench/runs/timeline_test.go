package runs

import (
	"reflect"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

func TestBothEndsAreDrawnAtTheClientsTimes(t *testing.T) {
	run := &Run{Timeline: &bench.Timeline{
		Client: bench.Recording{Provider: "soft", Seconds: []float64{0, 1, 2}, Counters: map[string][]uint64{
			"sent_bytes": {0, 250e6, 375e6}, "rate_limit_bps": {0, 0, 1e9}, "retransmits": {0, 0, 0},
		}},
		Server: &bench.Recording{Provider: "verbs", Seconds: []float64{0, 2}, Counters: map[string][]uint64{"pauses_sent": {0, 8}}},
	}}
	got := run.plottedTimeline()
	want := report.Timeline{
		Times:  got.Times,
		Rates:  []report.Trace{{Name: "client sends", Values: []float64{0, 2, 1}}},
		Limits: []report.Trace{{Name: "client may send", Values: []float64{2, 2, 1}}},
		Pauses: []report.Trace{{Name: "server sends pauses", Values: []float64{0, 4, 8}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	run.Timeline.Server = nil
	if rows := run.timelineSection().Table.Rows; !reflect.DeepEqual(rows, [][]string{{"retransmits", "0", "-", "packets sent again"}}) {
		t.Errorf("without the server the totals are %v", rows)
	}
}

func TestAnEmptyTableOfTotalsSaysWhy(t *testing.T) {
	var text strings.Builder
	printTimeline(&text, &Run{Timeline: &bench.Timeline{Client: bench.Recording{Provider: "verbs", Seconds: []float64{0}}}})
	if !strings.Contains(text.String(), "not measured") {
		t.Errorf("it printed %q", &text)
	}
}
