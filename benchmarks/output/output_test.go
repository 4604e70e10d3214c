package output

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type parser func(string) (Figures, error)

func verbenaFigures(text string) (Figures, error) {
	figures, _, err := Verbena(text)
	return figures, err
}

// Each file is the program's real output.
var samples = []struct {
	file  string
	parse parser
	want  Figures
}{
	{"verbena-bw.json", verbenaFigures, Figures{Gbps: 22.6115, MsgPerSecond: 43128}},
	{"verbena-lat.json", verbenaFigures, Figures{Micros: 8.432}},
	{"ceiling.json", Ceiling, Figures{Gbps: 25.9384, MsgPerSecond: 791577}},
	{"iperf3.json", Iperf, Figures{Gbps: 23.3573}},
	{"ucx-put.txt", UCX, Figures{Gbps: 2.7695, MsgPerSecond: 5282, Micros: 19.612}},
	{"ucx-tag-lat.txt", UCX, Figures{Gbps: 0.00041943, MsgPerSecond: 6576, Micros: 8.397}},
	{"fi_pingpong.txt", Libfabric, Figures{MsgPerSecond: 262.435, Micros: 3810.47}},
	{"ib_write_bw.txt", PerftestBandwidth, Figures{Gbps: 0.12239}},
	{"ib_send_lat.txt", PerftestLatency, Figures{Micros: 585.72}},
	{"gloo.txt", Gloo, Figures{Gbps: 2.40958, MsgPerSecond: 71.8112}},
}

func read(t testing.TB, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRealOutput(t *testing.T) {
	near := func(a, b float64) bool { return math.Abs(a-b) <= b*1e-5 }
	for _, s := range samples {
		got, err := s.parse(read(t, s.file))
		if err != nil || !near(got.Gbps, s.want.Gbps) ||
			!near(got.MsgPerSecond, s.want.MsgPerSecond) || !near(got.Micros, s.want.Micros) {
			t.Errorf("%s: got %+v, %v; want %+v", s.file, got, err, s.want)
		}
	}
}

func TestOutputCutShort(t *testing.T) {
	for _, s := range samples {
		whole := read(t, s.file)
		for _, text := range []string{"", whole[:len(whole)/2]} {
			if got, err := s.parse(text); err == nil {
				t.Errorf("%s, first %d bytes: got %+v, want an error", s.file, len(text), got)
			}
		}
	}
}

func TestVerbenaPath(t *testing.T) {
	_, got, err := Verbena(read(t, "verbena-bw.json"))
	if want := (Path{Provider: "soft", Wire: "roce", MTU: 4096}); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestIperfError(t *testing.T) {
	if _, err := Iperf(read(t, "iperf3-refused.json")); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("got %v, want iperf3's own message", err)
	}
}

func FuzzParsers(f *testing.F) {
	for _, s := range samples {
		f.Add(read(f, s.file))
	}
	f.Fuzz(func(_ *testing.T, text string) {
		for _, s := range samples {
			_, _ = s.parse(text)
		}
	})
}
