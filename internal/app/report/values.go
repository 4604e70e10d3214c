package report

import (
	"strconv"
	"time"
)

// Date gives a moment to the minute, in the zone where it was recorded.
func Date(t time.Time) string { return t.Format("2 January 2006 at 15:04 (UTC-07:00)") }

// Figure gives two decimals, or as many as a small number needs for two digits.
func Figure(x float64) string {
	decimals := 2
	for least := 0.1; x > 0 && x < least && decimals < 8; least /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// OrNull is for a key of --json whose zero means that there is no value.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
