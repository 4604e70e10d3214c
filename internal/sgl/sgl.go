// Package sgl has the scatter/gather lists of work requests, for any transport.
package sgl

import (
	"slices"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A List is the scatter/gather list of one WQE. The first segment is stored inline, as most lists
// have only one.
type List struct {
	head   work.Buffer
	tail   []work.Buffer
	length int
}

// A Pool recycles tails, so that posting several segments does not allocate.
type Pool [][]work.Buffer

// Set fills an empty list. It keeps no reference to segments.
func (s *List) Set(segments []work.Buffer, pool *Pool) {
	if len(segments) == 0 {
		return
	}
	s.head.Data, s.head.LKey, s.length = segments[0].Data, segments[0].LKey, len(segments[0].Data)
	if last := len(*pool) - 1; len(segments) > 1 && last >= 0 {
		s.tail, *pool = (*pool)[last], (*pool)[:last]
	}
	for _, segment := range segments[1:] {
		s.tail = append(s.tail, segment)
		s.length += len(segment.Data)
	}
}

// Len returns how many bytes the segments have.
func (s *List) Len() int { return s.length }

// Release ends the use of the list.
func (s *List) Release(pool *Pool) {
	if s.tail != nil {
		clear(s.tail)
		*pool = append(*pool, s.tail[:0])
	}
}

// UsesKey reports whether any segment has lkey, which must not be zero.
func (s *List) UsesKey(lkey uint32) bool {
	return s.head.LKey == lkey || slices.ContainsFunc(s.tail, func(segment work.Buffer) bool { return segment.LKey == lkey })
}

// ReplaceWithCopy replaces the segments with a private copy of their data, and reports whether it
// could be read.
func (s *List) ReplaceWithCopy() bool {
	data := make([]byte, s.length)
	if !s.copyOut(data, 0) {
		return false
	}
	s.head, s.tail = work.Buffer{Data: data}, nil
	return true
}

// SegmentFrom returns the rest of the segment that contains offset, which must be below length.
func (s *List) SegmentFrom(offset int) []byte {
	segment := s.head.Data
	for i := 0; offset >= len(segment); i++ {
		offset -= len(segment)
		segment = s.tail[i].Data
	}
	return segment[offset:]
}

// Gather returns n bytes from offset: in place if one segment has them all, and otherwise copied
// into scratch. It returns nil if that copy fails.
func (s *List) Gather(offset, n int, scratch []byte) (data []byte, inPlace bool) {
	if n == 0 {
		return nil, true
	}
	if segment := s.SegmentFrom(offset); len(segment) >= n {
		return segment[:n], true
	}
	if !s.copyOut(scratch[:n], offset) {
		return nil, false
	}
	return scratch[:n], false
}

// copyOut fills dst from offset on, and reports whether the memory could be read.
func (s *List) copyOut(dst []byte, offset int) bool {
	for len(dst) > 0 {
		segment := s.SegmentFrom(offset)
		n := min(len(segment), len(dst))
		if !dma.Copy(dst, segment[:n]) {
			return false
		}
		offset, dst = offset+n, dst[n:]
	}
	return true
}

// Scatter places data from offset on, and reports whether the memory could be written.
func (s *List) Scatter(offset int, data []byte) bool {
	for len(data) > 0 {
		segment := s.SegmentFrom(offset)
		n := min(len(segment), len(data))
		if !dma.Place(segment, data[:n]) {
			return false
		}
		offset, data = offset+n, data[n:]
	}
	return true
}
