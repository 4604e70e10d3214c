package tree

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
)

const (
	// pageSize aligns the receiver's writes, so that it never reads a page to fill it.
	pageSize = 4096
	// recheckEvery is how many bytes of a changing source may be sent in vain.
	recheckEvery = 64 << 20
)

var (
	errChanged = errors.New("changed while it was being copied; copy it again when it is at rest")
	errSpecial = errors.New("is a device, socket or named pipe; for a stream, use verbena pipe")
)

// An outgoing file is open, and has been described as it was then.
type outgoing struct {
	*os.File
	opened fs.FileInfo
	size   int64
}

func (f outgoing) checkUnchanged() error {
	now, err := f.Stat()
	if err == nil && (now.Size() != f.size || !now.ModTime().Equal(f.opened.ModTime()) || !sameChangeTime(now, f.opened)) {
		return errChanged
	}
	return err
}

// sendFile returns a problem with the source. The stream's are in s.err.
func (s *sender) sendFile(l level, src source, theirs answer) error {
	file, err := l.OpenFile(src.open, os.O_RDONLY|noBlocking, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errChanged
	}
	s.noteLosses(file, info)
	f, e := outgoing{file, info, info.Size()}, entryOf(src.name, info)
	if e.mode = plainMode(file, e.mode); f.size > smallFile {
		exposeMappedWrites(file)
	}

	if theirs.holding == holdsSmall && f.size == theirs.size {
		if ours, err := s.sum(file, 0, f.size); err == nil && ours == theirs.digest && f.checkUnchanged() == nil {
			s.putMessage(msgKeep)
			s.putEntry(e)
			s.tally.reuse(f.size)
			s.tally.Files++
			return nil
		}
	}
	var from int64
	if theirs.holding == holdsSome {
		from = s.resume(f, e)
	} else {
		s.putMessage(msgFile)
		s.putEntry(e)
	}
	if err := s.sendData(f, from); err != nil {
		s.putMessage(msgDrop)
		return err
	}
	if s.putMessage(msgWhole); s.err == nil {
		s.tally.Files++
	}
	return nil
}

// resume compares what the receiver has, block by block, and returns how much of it
// is right. Both ends hash at the same time.
func (s *sender) resume(f outgoing, e entry) (right int64) {
	s.putMessage(msgResume)
	s.putEntry(e)
	s.flush()
	length, final := s.count(f.size), s.flag()
	for right < length && s.err == nil {
		s.announceTotal()
		s.putMessage(msgCheck)
		s.flush()
		end := blockEnd(right, length)
		ours, err := s.sum(f.File, right, end)
		if s.digest() != ours || err != nil { // sending will meet the error again
			break
		}
		s.tally.reuse(end - right)
		right = end
	}
	if final && right < f.size { // a file under its final name is never changed in place
		s.tally.reuse(-right)
		right = 0
	}
	s.putMessage(msgFrom)
	s.putNumber(right)
	return right
}

func (s *sender) sendData(f outgoing, offset int64) error {
	sparse := mayHaveHoles(f.opened)
	for offset < f.size && s.err == nil {
		end := offset + min(recheckEvery, f.size-offset)
		if sparse {
			start := nextData(f.File, offset, f.size)
			s.tally.skip(start - offset)
			offset, end = start, nextHole(f.File, start, start+min(recheckEvery, f.size-start))
		}
		for offset < end && s.err == nil {
			n, err := s.sendChunk(f, offset, end)
			if errors.Is(err, io.EOF) {
				return errChanged
			} else if err != nil {
				return err
			}
			offset += n
		}
		if offset < f.size {
			if err := f.checkUnchanged(); err != nil {
				return err
			}
		}
	}
	if f.size == 0 { // as files in /proc claim to be
		if n, _ := f.ReadAt(make([]byte, 1), 0); n > 0 {
			return errors.New("holds more than its size says; use verbena pipe")
		}
	}
	return f.checkUnchanged()
}

// sendChunk reads straight into the channel's registered buffer, as much as fits.
// If that is nothing, it makes room.
func (s *sender) sendChunk(f outgoing, offset, end int64) (int64, error) {
	s.announceTotal()
	buf, err := s.stream.Buffer()
	if err != nil {
		s.fail(err)
		return 0, nil
	}
	n := end - offset
	if room := int64(len(buf) - dataHeaderSize); n > room {
		if n = room - (offset+room)%pageSize; n <= 0 {
			s.flush()
			return 0, nil
		}
	}
	if _, err := f.ReadAt(buf[dataHeaderSize:][:n], offset); err != nil {
		return 0, err
	}
	buf[0] = byte(msgData)
	binary.BigEndian.PutUint64(buf[1:], uint64(offset))
	binary.BigEndian.PutUint32(buf[9:], uint32(n))
	s.fail(s.stream.Commit(dataHeaderSize + int(n)))
	s.tally.move(n)
	return n, nil
}
