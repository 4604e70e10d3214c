package output

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// columns returns the numbers under the named headings, in a table's first line of figures.
func columns(text string, names ...string) ([]float64, error) {
	var headings []string
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		switch {
		case slices.Contains(fields, names[0]):
			headings = fields
		case headings != nil && startsWithCount(fields): // warnings may come between
			return pick(headings, fields, names)
		}
	}
	return nil, fmt.Errorf("no figures under a heading %q", names[0])
}

func startsWithCount(fields []string) bool {
	return len(fields) > 0 && strings.Trim(fields[0], "0123456789") == ""
}

func pick(headings, fields, names []string) ([]float64, error) {
	var values []float64
	for _, name := range names {
		i := slices.Index(headings, name)
		if i < 0 || i >= len(fields) {
			return nil, fmt.Errorf("no column %q", name)
		}
		value, err := strconv.ParseFloat(fields[i], 64)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", name, err)
		}
		values = append(values, value)
	}
	return values, nil
}
