package report

import (
	"strings"
	"testing"
)

func TestAllTextIsEscaped(t *testing.T) {
	const evil = "\"><script>\x1b[2J\u202e"
	key := Key{Name: evil}
	s := Section{
		Heading: evil, Text: []string{evil}, Notes: []Note{{evil, evil, evil}},
		Table: &Table{Header: []string{evil}, Rows: [][]string{{evil}}},
		Charts: []Chart{
			Lines{Title: evil, X: Axis{Label: evil}, Series: []Series{{Key: key, Points: []Point{{1, 2}}}}},
			Bars{Title: evil, Unit: evil, Groups: []Group{{evil, []Bar{{key, 1, evil}}}}},
		},
	}
	html, err := Page{Title: evil, Sections: []Section{s}}.HTML()
	if err != nil {
		t.Fatal(err)
	}
	for _, chart := range s.Charts {
		if svg, _ := chart.svg(); strings.Contains(string(svg), "<script") || strings.ContainsAny(string(svg), "\x1b\u202e") {
			t.Errorf("%T holds a script or a control character", chart)
		}
	}
	for _, unwanted := range []string{"<script", "\x1b", "\u202e", "http:", "https:", "ZgotmplZ"} { // the last marks what the template refused
		if strings.Contains(string(html), unwanted) {
			t.Errorf("the page holds %q", unwanted)
		}
	}
	var text strings.Builder
	if s.Print(&text); strings.Contains(text.String(), "\x1b") {
		t.Errorf("the terminal gets %q", &text)
	}
}

func TestDegenerateDataIsDrawn(t *testing.T) {
	for _, scale := range []Scale{Linear, Log, ByteSizes} {
		for _, points := range [][]Point{nil, {{0, 0}}, {{1, 1}}, {{-3, -3}, {8, 8}}, {{1e-9, 5}, {1e12, 5}}} {
			axis := Axis{Scale: scale}
			svg, err := Lines{X: axis, Y: axis, Series: []Series{{Points: points}}}.svg()
			if err != nil || strings.Contains(string(svg), "NaN") {
				t.Errorf("scale %d, %v: %v, or a NaN", scale, points, err)
			}
		}
	}
}
