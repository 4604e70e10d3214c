package report

import (
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// Bars is a chart of horizontal bars, in groups from top to bottom.
type Bars struct {
	Title, Unit string
	Groups      []Group
}

// A Group is bars that share a label.
type Group struct {
	Label string
	Bars  []Bar
}

// A Bar is one value, with the text at its end. A key with no name is in no legend.
type Bar struct {
	Key
	Value float64
	Text  string
}

func (b Bars) caption() (title string, legend []Key) {
	for _, group := range b.Groups {
		for _, bar := range group.Bars {
			if bar.Name != "" && !slices.Contains(legend, bar.Key) {
				legend = append(legend, bar.Key)
			}
		}
	}
	return b.Title, legend
}

func (b Bars) units() []string { return []string{b.Unit} }

func (b Bars) svg() ([]byte, error) {
	const rowHeight, axisHeight, gap = 17, 55, 0.6
	p, grid := newPlot()
	grid.Horizontal.Color = nil
	var labels plot.ConstantTicks
	var y float64
	for _, group := range b.Groups {
		labels = append(labels, plot.Tick{Value: y - float64(len(group.Bars)-1)/2, Label: termtext.Escape(group.Label)})
		for _, bar := range group.Bars {
			if err := bar.addTo(p, y, rowHeight-3); err != nil {
				return nil, err
			}
			y--
		}
		y -= gap
	}
	Axis{Label: b.Unit}.apply(&p.X)
	p.Y.Min, p.Y.Max, p.Y.Tick.Marker = y+1, gap, labels
	p.Y.Width, p.Y.Tick.Width, p.Y.Tick.Length = 0, 0, 0
	return render(p, vg.Length(axisHeight-y*rowHeight))
}

func (b Bar) addTo(p *plot.Plot, y float64, thickness vg.Length) error {
	bar, err := plotter.NewBarChart(plotter.Values{b.Value}, thickness)
	if err != nil {
		return err
	}
	bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, y, b.rgba(), 0
	text, err := plotter.NewLabels(plotter.XYLabels{XYs: plotter.XYs{{X: b.Value, Y: y}}, Labels: []string{termtext.Escape(b.Text)}})
	if err != nil {
		return err
	}
	text.TextStyle[0].Font, text.TextStyle[0].YAlign, text.Offset = sans, draw.YCenter, vg.Point{X: 4, Y: 1.5}
	p.Add(bar, text)
	return nil
}
