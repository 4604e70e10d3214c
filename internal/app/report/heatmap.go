package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"image/png"
	"iter"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// A HeatMap is a square of figures, with the same labels on both axes. If it is too
// large to see each one, a square shows the worst of several, so no bad one is lost.
type HeatMap struct {
	Title  string
	Labels []Label
	Cells  iter.Seq[Cell]
	// Good is the value that gets the palest colour, as do better ones.
	Good      float64
	LowIsGood bool
	Format    func(float64) string
}

// A Label names a row and a column. A marked one stands out, and is shown first
// where there is no room for all.
type Label struct {
	Text   string
	Marked bool
}

// A Cell is one figure, or a failure to get it.
type Cell struct {
	Row, Column int
	Value       float64
	Failed      bool
}

const (
	mapSide      = 480.0
	maxSquares   = 128 // along a side
	maxWritten   = 16  // squares along a side that have room for figures
	labelPitch   = 12.0
	letterWidth  = 7.2 // of bold figures
	maxLabelText = 24
)

var (
	// The ramp darkens steadily, so it needs no colour vision.
	ramp        = []color.RGBA{{128, 0, 38, 255}, {215, 48, 31, 255}, {253, 150, 70, 255}, {254, 224, 150, 255}, {240, 247, 232, 255}}
	failedColor = color.RGBA{0, 0, 0, 255}
	emptyColor  = color.RGBA{190, 200, 212, 255}
)

func (m HeatMap) caption() (string, []Key) {
	if per := m.perSquare(); per > 1 {
		return fmt.Sprintf("%s: each square is the worst of %d by %[2]d", m.Title, per), nil
	}
	return m.Title, nil
}

func (HeatMap) units() []string { return nil }

func (m HeatMap) perSquare() int { return (len(m.Labels) + maxSquares - 1) / maxSquares }

// goodness is from 0 to 1, or -1 for a failure.
func (m HeatMap) goodness(c Cell) float64 {
	part, whole := c.Value, m.Good
	if m.LowIsGood {
		part, whole = whole, part
	}
	switch {
	case c.Failed:
		return -1
	case part >= whole:
		return 1
	}
	return part / whole
}

func shade(goodness float64) color.RGBA {
	if goodness < 0 {
		return failedColor
	}
	position := goodness * float64(len(ramp)-1)
	i := min(int(position), len(ramp)-2)
	mix := func(a, b uint8) uint8 { return uint8(float64(a) + (float64(b)-float64(a))*(position-float64(i))) }
	return color.RGBA{mix(ramp[i].R, ramp[i+1].R), mix(ramp[i].G, ramp[i+1].G), mix(ramp[i].B, ramp[i+1].B), 255}
}

// A mark is text at a place, for the template.
type mark struct {
	X, Y       float64
	Text, Fill string
	Bold       bool
}

type mapDrawing struct {
	Margin, Side, Width, Height, FigureSize float64
	Image                                   template.URL
	Labels, Figures, Keys                   []mark
}

//go:embed heatmap.svg
var mapSource string

var mapTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("map").Parse(mapSource)) })

func (m HeatMap) svg() ([]byte, error) {
	per := m.perSquare()
	squares := (len(m.Labels) + per - 1) / per
	worst := make([]*Cell, squares*squares)
	for c := range m.Cells {
		if at := &worst[c.Row/per*squares+c.Column/per]; *at == nil || m.goodness(c) < m.goodness(**at) {
			*at = new(c)
		}
	}
	d := mapDrawing{Side: mapSide, Keys: m.keys()}
	size := mapSide / float64(squares)
	d.FigureSize = min(size*.29, 14)
	pixels := image.NewRGBA(image.Rect(0, 0, squares, squares))
	for i, c := range worst {
		x, y := i%squares, i/squares
		if c == nil {
			pixels.SetRGBA(x, y, emptyColor)
			continue
		}
		pixels.SetRGBA(x, y, shade(m.goodness(*c)))
		if squares <= maxWritten && !c.Failed {
			figure := mark{X: (float64(x) + .5) * size, Y: (float64(y) + .5) * size, Text: m.Format(c.Value), Fill: "#222"}
			if m.goodness(*c) < .35 {
				figure.Fill = "#fff"
			}
			d.Figures = append(d.Figures, figure)
		}
	}
	var file, svg bytes.Buffer
	if err := png.Encode(&file, pixels); err != nil {
		return nil, err
	}
	d.Image = template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes()))
	d.Labels = m.placeLabels(size / float64(per))
	for _, label := range d.Labels {
		d.Margin = max(d.Margin, 10+letterWidth*float64(len([]rune(label.Text))))
	}
	d.Width, d.Height = d.Margin+mapSide+6, d.Margin+mapSide+44
	err := mapTemplate().Execute(&svg, d)
	return svg.Bytes(), err
}

// placeLabels returns those that have room, given the height of a row.
func (m HeatMap) placeLabels(row float64) (placed []mark) {
	for _, marked := range []bool{true, false} {
		for i, label := range m.Labels {
			y, room := (float64(i)+.5)*row, labelPitch
			if !marked && row < labelPitch {
				room *= 2
			}
			if label.Marked != marked || slices.ContainsFunc(placed, func(p mark) bool { return max(p.Y-y, y-p.Y) < room-.01 }) {
				continue
			}
			text := []rune(termtext.Escape(label.Text)) // XML has no way to hold control characters
			if len(text) > maxLabelText {
				text = slices.Concat(text[:maxLabelText/2-1], []rune("…"), text[len(text)-maxLabelText/2:])
			}
			placed = append(placed, mark{Y: y, Text: string(text), Bold: marked})
		}
	}
	return placed
}

func (m HeatMap) keys() (keys []mark) {
	add := func(text string, c color.RGBA) {
		keys = append(keys, mark{X: float64(len(keys)) * mapSide / 7, Text: text, Fill: hex(c)})
	}
	for _, goodness := range []float64{1, .75, .5, .25, .1} {
		if m.Good > 0 && m.LowIsGood {
			add(m.Format(m.Good/goodness), shade(goodness))
		} else if m.Good > 0 {
			add(m.Format(m.Good*goodness), shade(goodness))
		}
	}
	add("failed", failedColor)
	add("not tried", emptyColor)
	return keys
}
