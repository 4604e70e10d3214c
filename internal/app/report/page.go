// Package report draws charts, and writes them with tables and notes as one HTML
// file that needs neither a network nor scripts. It escapes all text. It also has the
// keys that several JSON documents share.
package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"sync"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// A Page is a report, from top to bottom.
type Page struct {
	Title    string
	Sections []Section
}

// A Section has any of these parts, in this order.
type Section struct {
	Heading string
	Text    []string
	Notes   []Note
	Charts  []Chart
	Table   *Table
}

// A Note is a labelled line, perhaps with something to type.
type Note struct{ Label, Text, Command string }

// A Table has text in its first column, and figures in the others.
type Table struct {
	Header []string
	Rows   [][]string
}

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	// The template escapes markup, but lets control characters and direction overrides through.
	functions := template.FuncMap{"draw": drawFigure, "printable": termtext.Escape}
	return template.Must(template.New("page").Funcs(functions).Parse(pageSource))
})

// HTML returns the page's file.
func (p Page) HTML() ([]byte, error) {
	var html bytes.Buffer
	err := pageTemplate().Execute(&html, p)
	return html.Bytes(), err
}

type figure struct {
	Title  string
	Legend []Key
	Image  template.URL
}

// drawFigure makes an image rather than inline SVG, so nothing in it can act on the page.
func drawFigure(c Chart) (f figure, err error) {
	f.Title, f.Legend = c.caption()
	svg, err := c.svg()
	if err != nil {
		return f, fmt.Errorf("draw %q: %w", f.Title, err)
	}
	f.Image = template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))
	return f, nil
}
