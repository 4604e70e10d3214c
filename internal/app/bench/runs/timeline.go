package runs

import (
	"slices"
	"strconv"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/metrics"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// Rates over shorter times than 1/plottedPoints of a run show only its bursts.
const plottedPoints = 150

// An end is one side of a timeline. Its recording may be nil.
type end struct {
	name string
	*bench.Recording
}

func (r *Run) ends() []end {
	return []end{{"client", &r.Timeline.Client}, {"server", r.Timeline.Server}}
}

func (e end) values(counter string) []uint64 {
	if e.Recording == nil {
		return nil
	}
	return e.Counters[counter]
}

// counterMeanings explains the counters' names, most of which are Linux's.
var counterMeanings = map[string]string{
	metrics.Marked:         "packets that arrived with a congestion mark",
	metrics.CNPsSent:       "congestion notifications sent",
	metrics.CNPsHandled:    "congestion notifications acted on",
	metrics.CNPsIgnored:    "congestion notifications ignored",
	bench.RateCuts:         "times that the sender slowed down",
	metrics.PausesSent:     "pause frames sent",
	metrics.PausesReceived: "pause frames received",
	bench.Retransmits:      "packets sent again",
	metrics.OutOfSequence:  "packets that arrived after a gap",
}

// TimelineTotals has a row for each counter that either end has, and a column for each end.
func (r *Run) TimelineTotals() *report.Table {
	table := &report.Table{Header: []string{"congestion, over the run", "client", "server"}}
	for _, counter := range []string{
		metrics.Marked, metrics.CNPsSent, metrics.CNPsHandled, metrics.CNPsIgnored, bench.RateCuts,
		metrics.PausesSent, metrics.PausesReceived, bench.Retransmits, metrics.OutOfSequence,
	} {
		row := []string{counter, "-", "-"}
		for i, e := range r.ends() {
			if values := e.values(counter); len(values) > 0 {
				row[1+i] = strconv.FormatUint(values[len(values)-1], 10)
			}
		}
		if row[1] != "-" || row[2] != "-" {
			table.Rows = append(table.Rows, row)
		}
	}
	return table
}

// at gives a counter at other times than its own, on straight lines between the samples.
// It is nil if the counter is absent, or was always zero.
func (e end) at(counter string, seconds []float64) (resampled []float64) {
	values := e.values(counter)
	if len(values) == 0 || slices.Max(values) == 0 {
		return nil
	}
	for _, t := range seconds {
		i, _ := slices.BinarySearch(e.Seconds, t)
		v := float64(values[min(i, len(values)-1)])
		if i > 0 && i < len(values) && counter != bench.RateLimit {
			v -= (v - float64(values[i-1])) * (e.Seconds[i] - t) / (e.Seconds[i] - e.Seconds[i-1])
		}
		resampled = append(resampled, v)
	}
	return resampled
}

// gbps is nil for a direction that only carried notes and CNPs about the other.
func (e end) gbps(direction, other string, seconds []float64) []float64 {
	bytes, against := e.at(direction, seconds), e.at(other, seconds)
	if bytes == nil || against != nil && slices.Max(bytes) < slices.Max(against)/100 {
		return nil
	}
	rates := make([]float64, len(bytes))
	for i := 1; i < len(bytes); i++ {
		rates[i] = (bytes[i] - bytes[i-1]) * 8 / 1e9 / max(seconds[i]-seconds[i-1], 1e-6)
	}
	return rates
}

// limitGbps draws the absence of a limit above all limits and rates.
func limitGbps(limits, sent []float64) []float64 {
	top := slices.Max(limits) / 1e9
	for _, rate := range sent {
		top = max(top, rate)
	}
	for i, limit := range limits {
		if limits[i] = limit / 1e9; limit == 0 {
			limits[i] = top
		}
	}
	return limits
}

func (r *Run) plottedTimeline() (t report.Timeline) {
	own := r.Timeline.Client.Seconds
	n := min(len(own), plottedPoints)
	seconds := make([]float64, n)
	for i := range seconds {
		seconds[i] = own[len(own)-1] * float64(i) / float64(max(n-1, 1))
		t.Times = append(t.Times, time.Duration(seconds[i]*float64(time.Second)))
	}
	for _, e := range r.ends() {
		add := func(to *[]report.Trace, name string, values []float64) {
			if len(values) > 0 {
				*to = append(*to, report.Trace{Name: e.name + " " + name, Values: values})
			}
		}
		sent := e.gbps(metrics.SentBytes, metrics.ReceivedBytes, seconds)
		add(&t.Rates, "sends", sent)
		add(&t.Rates, "receives", e.gbps(metrics.ReceivedBytes, metrics.SentBytes, seconds))
		if limits := e.at(bench.RateLimit, seconds); limits != nil {
			add(&t.Limits, "may send", limitGbps(limits, sent))
		}
		add(&t.Marks, "sees marks", e.at(metrics.Marked, seconds))
		add(&t.CNPs, "sends CNPs", e.at(metrics.CNPsSent, seconds))
		add(&t.CNPs, "handles CNPs", e.at(metrics.CNPsHandled, seconds))
		add(&t.Pauses, "sends pauses", e.at(metrics.PausesSent, seconds))
		add(&t.Pauses, "receives pauses", e.at(metrics.PausesReceived, seconds))
		add(&t.Drops, "retransmits", e.at(bench.Retransmits, seconds))
		add(&t.Drops, "finds gaps", e.at(metrics.OutOfSequence, seconds))
	}
	return t
}

func (r *Run) timelineSection() report.Section {
	t := r.plottedTimeline()
	s := report.Section{Heading: "Timeline", Charts: t.Charts(), Table: r.TimelineTotals(), Text: []string{
		"Measured over the whole run, warm-ups included. A counter that stayed at zero has no line.",
	}}
	s.Table.Header = append(s.Table.Header, "what it counts")
	for i, row := range s.Table.Rows {
		s.Table.Rows[i] = append(row, counterMeanings[row[0]])
	}
	if len(t.Limits) > 0 {
		s.Text = append(s.Text, "A switch marks packets when its queue grows, and their receiver answers with CNPs. "+
			"The sender cuts its rate for those, and raises it again while none come. "+
			"Where the allowed rate lies flat at the top of its chart, there was no limit.")
	}
	for _, e := range r.ends() {
		if e.Recording != nil && e.Provider != verbena.ProviderSoft {
			s.Text = append(s.Text, "The "+e.name+"'s counters are its device's, and include other programs' traffic.")
		}
	}
	return s
}
