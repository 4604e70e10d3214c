package report

import (
	"bytes"
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A Chart is [Lines], [Bars] or a [HeatMap]. Its values must be finite.
type Chart interface {
	caption() (title string, legend []Key)
	units() []string // the labels of its axes
	svg() ([]byte, error)
}

// A Key names a series in a legend, and chooses its colour.
type Key struct {
	Name  string
	Color int // the same number gives the same colour in every chart
}

// palette is Okabe and Ito's, which colour-blind readers can tell apart.
var palette = [...]color.RGBA{
	{0, 114, 178, 255},
	{230, 159, 0, 255},
	{0, 158, 115, 255},
	{204, 121, 167, 255},
	{90, 90, 90, 255},
	{213, 94, 0, 255},
	{86, 180, 233, 255},
	{200, 190, 40, 255},
}

// Colors is how many there are before they repeat.
const Colors = len(palette)

func (k Key) rgba() color.RGBA { return palette[k.Color%Colors] }

// Hex is the key's colour, for CSS.
func (k Key) Hex() string { return hex(k.rgba()) }

func hex(c color.RGBA) string { return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B) }

const chartWidth, chartHeight vg.Length = 420, 270

var sans = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}

func newPlot() (*plot.Plot, *plotter.Grid) {
	p := plot.New()
	for _, style := range []*text.Style{&p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		style.Font = sans
	}
	p.X.Label.Padding, p.Y.Label.Padding = 6, 6
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 205}, color.Gray{Y: 205}
	p.Add(grid)
	return p, grid
}

func render(p *plot.Plot, height vg.Length) ([]byte, error) {
	const margin = 6
	canvas := vgsvg.New(chartWidth, height)
	p.Draw(draw.Crop(draw.New(canvas), margin, -margin, margin, -margin))
	var svg bytes.Buffer
	_, err := canvas.WriteTo(&svg)
	// Few machines but Linux have Liberation, and Arial has its widths.
	return bytes.ReplaceAll(svg.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif")), err
}

// SVG returns a chart as an image of its own, without its title and legend.
func SVG(c Chart) ([]byte, error) { return c.svg() }
