package pipe

import "io"

// gatherFrom is the smallest read after which more is awaited. Less is a request or an answer, for which someone waits.
const gatherFrom = 4 << 10

// Gather is a Read that goes on while bulk data keeps coming. A producer such as rsync writes
// a part of a record at a time, and each record costs both ends the same wake-ups.
func Gather(src io.Reader, buf []byte) (filled int, err error) {
	for {
		n, err := src.Read(buf[filled:])
		if filled += n; err != nil || n < gatherFrom || filled == len(buf) || !hasMoreSoon(src) {
			return filled, err
		}
	}
}
