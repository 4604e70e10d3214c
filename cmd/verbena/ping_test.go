package main

import (
	"testing"
	"time"
)

func TestPingTime(t *testing.T) {
	for d, want := range map[time.Duration]string{
		45_400: "0.045", 999_400: "0.999", 999_600: "1.00", 1_234_000: "1.23", 12_340_000: "12.3",
		99_960_000: "100", 2 * time.Second: "2000",
	} {
		if got := pingTime(d); got != want {
			t.Errorf("pingTime(%v) = %s, want %s", d, got, want)
		}
	}
}
