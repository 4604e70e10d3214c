package report

import (
	"strings"
	"testing"
)

func TestTargets(t *testing.T) {
	for target, want := range map[Target][3]bool{
		AtLeast(2): {false, true, true},
		Above(2):   {false, false, true},
		AtMost(2):  {true, true, false},
		Below(2):   {true, false, false},
	} {
		if got := [3]bool{target.holds(1), target.holds(2), target.holds(3)}; got != want {
			t.Errorf("%v for 1, 2 and 3: got %v, want %v", target, got, want)
		}
	}
}

func TestRatiosPairTheRounds(t *testing.T) {
	ours, peer := Measurement{Samples: []float64{2, 30, 8, 5}}, Measurement{Samples: []float64{1, 10, 8, 1}}
	row := Compare("row", ours, peer, AtLeast(2.5))
	if want := (Summary{Median: 2.5, Min: 1, Max: 5}); *row.Ratio != want || !row.Holds {
		t.Errorf("got %+v, holds %v; want %+v, true", *row.Ratio, row.Holds, want)
	}
}

func TestMarkdown(t *testing.T) {
	samples := []float64{1, 3}
	ours := Measurement{Name: "ours", Unit: "Gb/s", Emulated: true, Samples: samples, Summary: Summarize(samples)}
	peer := Measurement{Name: "peer", Samples: []float64{2, 2}}
	broken := Measurement{Name: "broken", Unit: "Gb/s", Failed: true, Samples: []float64{1}}
	text := Report{
		Rounds: 2,
		Rows: []Row{
			Compare("met", ours, peer, AtLeast(1)),
			Compare("missed", ours, peer, Above(1)),
			Compare("unknown", ours, broken, AtMost(9)),
			Compare("informs", ours, peer, Target{}),
		},
		Measurements: []Measurement{ours, broken},
		Setting:      []Fact{{"Kernel", "6.1"}},
	}.Markdown()
	for _, want := range []string{
		"| met (emulated) | peer | 1.000 | 0.50–1.50 | ≥ 1 | yes |",
		"| missed (emulated) | peer | 1.000 | 0.50–1.50 | > 1 | **no** |",
		"| unknown (emulated) | broken |  |  | ≤ 9 | **failed to run** |",
		"| informs (emulated) | peer | 1.000 | 0.50–1.50 | none |  |",
		"1 of 3 targets hold", "too few to quote",
		"| ours (emulated) | 2 | Gb/s | 1–3 | 100% |",
		"| broken | **failed to run** | Gb/s |",
		"- Kernel: 6.1",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
