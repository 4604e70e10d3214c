//go:build interop

package benchmarks

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/report"
	charts "github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// saveChart draws the median bandwidths of 64 KiB messages on loopback, if any were measured.
func saveChart(t *testing.T, r report.Report, path string) {
	chart := charts.Bars{Unit: "Gb/s, 64 KiB messages on loopback"}
	for _, name := range []string{
		"verbena write-64K/iwarp", "tuned UCX ucp_put_bw 64K",
		"verbena read-64K/iwarp", "tuned UCX ucp_get 64K",
		"verbena send-64K/iwarp", "tuned UCX tag_bw 64K",
		"iperf3 cubic 64K", "TCP ceiling 64K",
	} {
		i := slices.IndexFunc(r.Measurements, func(m report.Measurement) bool { return m.Name == name && m.Summary != nil })
		if i < 0 {
			continue
		}
		median := r.Measurements[i].Summary.Median
		bar := charts.Bar{Value: median, Text: fmt.Sprintf("%.1f", median)}
		if !strings.HasPrefix(name, "verbena") {
			bar.Color = 1
		}
		label := strings.NewReplacer("-64K", "", " 64K", "", "/", ", ").Replace(name)
		chart.Groups = append(chart.Groups, charts.Group{Label: label, Bars: []charts.Bar{bar}})
	}
	if len(chart.Groups) > 0 {
		image, err := charts.SVG(chart)
		expect.OK(t, err)
		expect.OK(t, os.WriteFile(path, image, 0o644))
	}
}
