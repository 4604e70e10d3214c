package job

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"

	"github.com/verbena-rdma/verbena/internal/app/doctor/job/nccllog"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

// This much of a pipe or a device may come before NCCL's first line.
const (
	maxPreamble      = 64 * size.MiB
	maxPreambleLines = 2_000_000
)

var errNoLogInStream = fmt.Errorf("%w in its first %v or %d lines; if NCCL's lines come later, save it to a file first",
	errUnknownKind, size.Bytes(maxPreamble), maxPreambleLines)

// mayNeverEnd is true of all but a regular file.
func mayNeverEnd(r io.Reader) bool {
	file, ok := r.(fs.File)
	if !ok {
		return true
	}
	info, err := file.Stat()
	return err != nil || !info.Mode().IsRegular()
}

// A stream gives up on input such as /dev/zero, unless it turns out to be a log.
type stream struct {
	io.Reader
	log          *nccllog.Log
	bytes, lines int
}

func (s *stream) Read(p []byte) (int, error) {
	if !s.log.Recognized() && (s.bytes > maxPreamble || s.lines > maxPreambleLines) {
		return 0, errNoLogInStream
	}
	n, err := s.Reader.Read(p)
	s.bytes, s.lines = s.bytes+n, s.lines+bytes.Count(p[:n], []byte("\n"))
	return n, err
}
