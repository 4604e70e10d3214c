package main

import (
	"errors"
	"strings"
	"time"
)

// seconds is a flag for a time. A bare number is in seconds, as it is for ping
// and perftest; anything else is in Go's notation.
type seconds time.Duration

func (s *seconds) String() string { return time.Duration(*s).String() }
func (*seconds) Type() string     { return "TIME" }

func (s *seconds) Set(text string) error {
	text = strings.TrimSpace(text)
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("write a time like 2, 0.5, 200ms or 1m")
	}
	*s = seconds(parsed)
	return nil
}
