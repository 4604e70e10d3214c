package main

import (
	"testing"
	"time"
)

func TestSeconds(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "2": 2 * time.Second, ".2": 200 * time.Millisecond, "200ms": 200 * time.Millisecond, "1m30s": 90 * time.Second,
	} {
		if got := new(seconds); got.Set(text) != nil || time.Duration(*got) != want {
			t.Errorf("%q reads as %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{"", ".", "-1", "-1s", "1.2.3", "soon", "1e9", "99999999999"} {
		if got := new(seconds); got.Set(text) == nil {
			t.Errorf("%q reads as %v, want an error", text, got)
		}
	}
}

// A key without 0x must not be taken for a decimal number, nor an index for a key.
func TestPartitionKey(t *testing.T) {
	for text, want := range map[string]partitionKey{
		"0x8012": 0x8012, "8012": 0x8012, "0XFFFF": 0xffff, "0x5": 5, "7fff": 0x7fff,
		"1": 0, "32786": 0, "0x8000": 0, "0x10001": 0, "": 0, "default": 0,
	} {
		for _, text := range []string{text, " " + text + "\r"} {
			var got partitionKey
			if err := got.Set(text); got != want || (err == nil) != (want != 0) {
				t.Errorf("%q reads as %#x, %v; want %#x", text, uint16(got), err, uint16(want))
			}
		}
	}
}

func FuzzSeconds(f *testing.F) {
	f.Add("0.2")
	f.Add("1h2m3.5s")
	f.Fuzz(func(t *testing.T, text string) {
		var s, again seconds
		if s.Set(text) == nil && (s < 0 || again.Set(s.String()) != nil || again != s) {
			t.Errorf("%q reads as %v, and that as %v", text, &s, &again)
		}
	})
}
