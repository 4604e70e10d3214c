package runs

import (
	"fmt"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

// explanationSection puts the explanation in words. The section is empty if there is none.
func (r *Run) explanationSection() report.Section {
	x := r.Explanation
	if x == nil {
		return report.Section{}
	}
	var s report.Section
	add := func(label, text string) { s.Notes = append(s.Notes, report.Note{Label: label, Text: text}) }
	framing, loss := fmt.Sprint("at MTU ", r.MTU), x.DescribeLoss()
	if r.OnIWARP() {
		framing, loss = "over TCP", x.DescribeTCPLoss()
	}
	bandwidth := x.Mode == bench.Bandwidth.String()
	s.Heading = fmt.Sprintf("about the latency of %s, %v", x.Op, size.Bytes(x.Size))
	if bandwidth {
		s.Heading = fmt.Sprintf("about the best bandwidth: %s, %v", x.Op, size.Bytes(x.Size))
		add("limit", x.DescribeLimit(framing))
	}
	if text := r.describeTCP(); text != "" {
		add("TCP", text)
	}
	add("CPU", x.DescribeCPU())
	add("loss", loss)
	if bandwidth {
		advice := report.Note{Label: "advice", Text: x.DescribeAdvice()}
		if x.Advice != nil {
			advice.Command = x.Advice.Fix
		}
		s.Notes = append(s.Notes, advice)
	}
	return s
}

// describeTCP sets the explained result against the baseline at the same size.
func (r *Run) describeTCP() string {
	if r.TCP == nil {
		return ""
	}
	if r.TCP.Error != nil {
		return "failed: " + *r.TCP.Error
	}
	x, figures := r.Explanation, r.headlines()
	var mode bench.Mode
	_ = mode.UnmarshalText([]byte(x.Mode)) // an unknown one matches no row
	ours, tcp := figures[measurement{x.Op, mode, x.Size}], figures[measurement{TCP, mode, x.Size}]
	switch {
	case ours == 0 || tcp == 0:
		return ""
	case mode == bench.Latency:
		return fmt.Sprintf("%s µs for half a round trip", report.Figure(tcp))
	}
	return fmt.Sprintf("%s Gb/s on one stream, one way; %s reached %s times that", report.Figure(tcp), x.Op, report.Figure(ours/tcp))
}
