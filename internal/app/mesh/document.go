package mesh

import (
	"math"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// A Document is a result as JSON. A figure that was not measured is null, as is the error of what worked.
type Document struct {
	Version   string          `json:"version"`
	Verdict   finding.Verdict `json:"verdict"`
	Findings  []Finding       `json:"findings"`
	Encrypted bool            `json:"encrypted"` // the orders
	Rounds    int             `json:"rounds"`
	Nodes     []string        `json:"nodes"`
	Rails     []railDocument  `json:"rails"`
}

type railDocument struct {
	Name     string            `json:"name"`
	Provider verbena.Provider  `json:"provider"`
	Ports    map[string]string `json:"ports"` // by node
	Alone    *float64          `json:"alone_gbps"`
	Paths    []pathDocument    `json:"paths"`
	Incast   []incastDocument  `json:"incast"`
}

type pathDocument struct {
	From      string   `json:"from"`
	To        string   `json:"to"`
	Gbps      *float64 `json:"gbps"`
	MedianRTT *float64 `json:"rtt_p50_us"`
	LeastRTT  *float64 `json:"rtt_min_us"`
	Wire      *string  `json:"wire"`
	Err       *string  `json:"error"`
}

type incastDocument struct {
	To      string   `json:"to"`
	Senders int      `json:"senders"`
	Gbps    *float64 `json:"gbps"`
	Least   *float64 `json:"min_gbps"`
	Err     *string  `json:"error"`
}

// Document returns the result for a program of that version to print.
func (res *Result) Document(version string) Document {
	d := Document{Version: version, Verdict: res.Report().Verdict, Findings: res.Findings, Rounds: res.Rounds, Encrypted: res.Protected(), Rails: []railDocument{}}
	for _, node := range res.Nodes {
		d.Nodes = append(d.Nodes, node.Name)
	}
	for _, rail := range res.Rails {
		r := railDocument{
			Name: rail.Name, Provider: rail.Provider(), Ports: map[string]string{}, Alone: measured(rail.Alone),
			Paths: make([]pathDocument, 0, len(rail.Paths)), Incast: []incastDocument{},
		}
		for _, node := range rail.members {
			r.Ports[d.Nodes[node]] = rail.ports[node].Name
		}
		for _, p := range rail.Paths {
			r.Paths = append(r.Paths, pathDocument{
				d.Nodes[p.From], d.Nodes[p.To], measured(p.Gbps), measured(p.MedianRTT), measured(p.LeastRTT),
				report.OrNull(string(p.Wire)), report.OrNull(p.Err),
			})
		}
		for _, in := range rail.Incast {
			r.Incast = append(r.Incast, incastDocument{d.Nodes[in.To], in.Senders, measured(in.Gbps), measured(in.Least), report.OrNull(in.Err)})
		}
		d.Rails = append(d.Rails, r)
	}
	return d
}

func measured(figure float64) *float64 {
	if figure == 0 {
		return nil
	}
	return new(math.Round(figure*1e5) / 1e5)
}
