package report

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// A Scale is how an axis is divided.
type Scale int

// The scales. The logarithmic ones leave out points that are not above zero.
const (
	Linear    Scale = iota // from zero
	Log                    // in powers of ten
	ByteSizes              // in powers of two
)

// An Axis is one side of [Lines].
type Axis struct {
	Label string
	Scale Scale
}

// A Point is one value of a [Series].
type Point struct{ X, Y float64 }

// A Series is one line, in order of X. A key with no name is in no legend.
type Series struct {
	Key
	Points []Point
	Dashed bool // for a baseline
}

// Lines is a chart of one quantity against another.
type Lines struct {
	Title  string
	X, Y   Axis
	Series []Series
}

// maxMarkers is the most points of a line that are marked one by one.
const maxMarkers = 40

func (l Lines) caption() (title string, legend []Key) {
	for _, s := range l.Series {
		if s.Name != "" {
			legend = append(legend, s.Key)
		}
	}
	if l.Y.Scale != Linear { // on the axis, so long a label would shrink the chart
		return l.Title + ", on a logarithmic scale", legend
	}
	return l.Title, legend
}

func (l Lines) units() []string { return []string{l.X.Label, l.Y.Label} }

func (l Lines) svg() ([]byte, error) {
	p, _ := newPlot()
	for _, s := range l.Series {
		var points plotter.XYs
		for _, point := range s.Points {
			if l.X.shows(point.X) && l.Y.shows(point.Y) {
				points = append(points, plotter.XY(point))
			}
		}
		line, markers, err := plotter.NewLinePoints(points)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width = s.rgba(), 1.5
		if s.Dashed {
			line.Dashes = []vg.Length{4, 3}
		}
		markers.GlyphStyle = draw.GlyphStyle{Color: s.rgba(), Radius: 2.2, Shape: draw.CircleGlyph{}}
		if p.Add(line); len(points) <= maxMarkers {
			p.Add(markers)
		}
	}
	l.X.apply(&p.X)
	l.Y.apply(&p.Y)
	return render(p, chartHeight)
}

func (a Axis) shows(value float64) bool { return a.Scale == Linear || value > 0 }

// apply widens the range that the data gave to one with round ends.
func (a Axis) apply(axis *plot.Axis) {
	axis.Label.Text = termtext.Escape(a.Label)
	if axis.Min > axis.Max { // no data
		axis.Min, axis.Max = 1, 1
	}
	switch a.Scale {
	case Linear:
		linear(axis)
	case Log:
		logarithmic(axis, 10, decimal)
	case ByteSizes:
		logarithmic(axis, 2, func(v float64) string { return size.Bytes(v).String() })
	}
}

// linear steps by 1, 2 or 5 times a power of ten. Gonum's own ticks may label only two values.
func linear(axis *plot.Axis) {
	const maxSteps = 7
	low, high := min(axis.Min, 0), max(axis.Max, 0)
	if low == high {
		high = 1
	}
	power := math.Floor(math.Log10((high - low) / maxSteps))
	var step float64
	for _, factor := range []float64{1, 2, 5, 10} {
		if step = factor * math.Pow(10, power); step*maxSteps >= high-low {
			break
		}
	}
	var ticks plot.ConstantTicks
	for n := math.Floor(low / step); n <= math.Ceil(high/step); n++ {
		ticks = append(ticks, plot.Tick{Value: n * step, Label: decimal(n * step)})
	}
	setTicks(axis, ticks)
}

// decimal hides the error of a product such as 3 × 0.1.
func decimal(v float64) string { return strconv.FormatFloat(v, 'f', -1, 32) }

func setTicks(axis *plot.Axis, ticks plot.ConstantTicks) {
	axis.Tick.Marker, axis.Min, axis.Max = ticks, ticks[0].Value, ticks[len(ticks)-1].Value
}

func logarithmic(axis *plot.Axis, base float64, label func(float64) string) {
	const maxLabels, slack = 8, 1e-9
	low := int(math.Floor(math.Log(axis.Min)/math.Log(base) + slack))
	high := max(int(math.Ceil(math.Log(axis.Max)/math.Log(base)-slack)), low+1)
	step := (high-low)/maxLabels + 1
	var ticks plot.ConstantTicks
	for power := low; power <= high; power++ {
		tick := plot.Tick{Value: math.Pow(base, float64(power))}
		if (power-low)%step == 0 {
			tick.Label = label(tick.Value)
		}
		ticks = append(ticks, tick)
	}
	axis.Scale = plot.LogScale{}
	setTicks(axis, ticks)
}
