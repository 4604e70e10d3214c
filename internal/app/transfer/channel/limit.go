package channel

import "time"

const (
	// A limited stream sends a record about every limitInterval, and makes up for that much lost time.
	limitInterval = 50 * time.Millisecond
	// MinRecordSize is what a record can hold under any limit.
	MinRecordSize = 16 << 10
)

// A limiter spaces a stream's records.
type limiter struct {
	bytesPerSecond float64 // zero for no limit
	due            time.Time
}

// Limit keeps this end's stream under a rate, unless that is zero. Call it before the first write.
func (c *Channel) Limit(bytesPerSecond int64) {
	if o := &c.out; bytesPerSecond > 0 {
		o.bytesPerSecond, o.due = float64(bytesPerSecond), time.Now()
		o.recordSize = int(min(max(o.bytesPerSecond*limitInterval.Seconds(), MinRecordSize), RecordSize))
	}
}

// wait returns when n more bytes keep within the rate, or done is closed.
func (l *limiter) wait(n int, done <-chan struct{}) {
	if l.bytesPerSecond == 0 {
		return
	}
	if earliest := time.Now().Add(-limitInterval); l.due.Before(earliest) {
		l.due = earliest
	}
	l.due = l.due.Add(time.Duration(float64(n) / l.bytesPerSecond * float64(time.Second)))
	select {
	case <-time.After(time.Until(l.due)):
	case <-done:
	}
}
