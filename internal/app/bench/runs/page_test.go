package runs

import (
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

func TestEachOperationHasAColorOfItsOwn(t *testing.T) {
	var rows []Row
	for _, op := range []string{"write", "read", "send", "atomic", "tcp", "reuse", "register", "allocate"} {
		for _, size := range []int{1, 2} {
			rows = append(rows, Row{op, bench.Result{Mode: bench.Latency, Size: size, P50: new(1.0)}})
		}
	}
	owners := make(map[string]string)
	for _, series := range chartByOp(halfTrip, rows).(report.Lines).Series {
		if owner := owners[series.Hex()]; owner != "" {
			t.Errorf("%s has the colour of %s", series.Name, owner)
		}
		owners[series.Hex()] = series.Name
	}
}

func TestARunIsVerifiedOnlyIfEveryResultIs(t *testing.T) {
	for want, last := range map[string]*bool{", verified": new(true), ", verification FAILED": new(false), ", verified in part": nil} {
		run := Run{Results: []Row{{Result: bench.Result{Verified: new(true)}}, {Result: bench.Result{Verified: last}}}}
		if got := run.describe(); !strings.HasSuffix(got, want) {
			t.Errorf("%q does not end in %q", got, want)
		}
	}
}

func TestHalfAndWholeRoundTripsShareNoChart(t *testing.T) {
	run := mustParse(t, saved(t))
	c, err := compare([]*Run{run, run})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range []report.Page{run.Page(), c.Page()} {
		drawn := make(map[string][]string)
		for _, chart := range page.Sections[0].Charts {
			bars := chart.(report.Bars)
			for _, group := range bars.Groups {
				drawn[bars.Title] = append(drawn[bars.Title], group.Label)
			}
		}
		half, whole := strings.Join(drawn[halfTrip.title], ", "), strings.Join(drawn[wholeTrip.title], ", ")
		if half != "write 8 B, send 8 B, tcp 8 B" || whole != "read 8 B, atomic 8 B" {
			t.Errorf("%s draws %q", page.Title, drawn)
		}
	}
}

func TestAPageSaysWhenAndWhere(t *testing.T) {
	for want, keys := range map[string]string{
		"saved no date and no host names":                             "",
		"on 4 March 2027 at 09:30 (UTC+01:00), from pc1 to pc2, with": `"date": "2027-03-04T09:30:15+01:00", "client_host": "pc1", "server_host": "pc2",`,
	} {
		run := mustParse(t, strings.Replace(saved(t), "{", "{"+keys, 1))
		if got := run.Page().Sections[0].Text[0]; !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
