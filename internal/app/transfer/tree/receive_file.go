package tree

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"time"
)

const (
	// lockPatience outlasts the receiver of an earlier run, which takes 10 s to notice a cut link.
	lockPatience = 15 * time.Second
	// writeBackEvery keeps the disk busy meanwhile, so that the last sync is short.
	writeBackEvery = 16 << 20
)

func explainFull(err error) error {
	for _, full := range diskFull {
		if errors.Is(err, full) {
			return fmt.Errorf("%w; make room, and run the command again to resume", full)
		}
	}
	return err
}

// claim is like [folder.claim], but waits for another writer.
func (r *receiver) claim(d *folder, e entry) (*partial, error) {
	old, err := d.existing(e.name)
	if err == nil { // before the data is sent in vain
		err = d.unlessLocked(e.name, old, func() error { return nil })
	}
	if err != nil {
		return nil, err
	}
	r.fail(r.commits.makeRoom(e.size))
	if d.isNew && e.size <= smallFile && r.tally.Files >= fewFiles {
		if file := d.openUnnamed(); file != nil {
			return &partial{File: file, entry: e, in: d}, nil
		}
	}
	for waited := time.Duration(0); ; waited += lockPatience / 300 {
		p, err := d.claim(e)
		if !errors.Is(err, errBusy) || waited >= lockPatience {
			return p, err
		}
		r.fail(r.commits.drain()) // the other writer may be this one
		select {
		case <-time.After(lockPatience / 300):
		case <-r.stream.Done():
			r.fail(r.stream.Err())
			return nil, err
		}
	}
}

func (r *receiver) receiveFile(d *folder, e entry) error {
	p, err := r.claim(d, e)
	if err != nil {
		return err
	}
	return r.fill(p, 0)
}

func (r *receiver) resumeFile(d *folder, e entry) error {
	p, err := r.claim(d, e)
	if err != nil {
		return err
	}
	var final *os.File
	if p.length == 0 {
		final = d.openAlike(e)
	}
	if final == nil {
		return r.fill(p, r.compare(p.File, min(p.length, e.size), false))
	}
	right := r.compare(final, e.size, true)
	if final.Close(); right < e.size {
		return r.fill(p, 0)
	}
	p.abandon()
	if r.nextInFile() != msgWhole {
		return nil
	}
	r.tally.Files++
	return d.keep(e)
}

// compare gives the sender the digests that it asks for, and returns how many
// bytes it found right.
func (r *receiver) compare(file *os.File, length int64, final bool) (right int64) {
	r.putNumber(length)
	r.putFlag(final)
	r.flush()
	var checked int64
	m := r.nextInFile()
	for ; m == msgCheck && checked < length; m = r.nextInFile() {
		end := blockEnd(checked, length)
		sum, _ := r.sum(file, checked, end) // what cannot be read matches nothing
		r.put(sum[:])
		r.flush()
		r.tally.skip(end - checked)
		checked = end
	}
	if m != msgFrom {
		r.malformed("message %d came while comparing", m)
	}
	right = r.count(checked)
	r.tally.skip(-checked)
	r.tally.reuse(right)
	return right
}

func (r *receiver) nextInFile() message {
	m := r.message()
	for ; m == msgTotal; m = r.message() {
		r.tally.setTotal(r.count(math.MaxInt64))
	}
	return m
}

// fill takes over p, and receives all but its first bytes.
func (r *receiver) fill(p *partial, from int64) error {
	whole, err := r.receiveData(p, from)
	if whole {
		r.tally.skip(p.size - p.length)
		err = p.complete()
	}
	if !whole || err != nil {
		p.abandon()
		return err
	}
	r.tally.Files++
	r.fail(r.commits.addFile(p))
	return nil
}

func (r *receiver) receiveData(p *partial, from int64) (whole bool, err error) {
	if r.err != nil { // from means nothing, and what is there may yet be right
		return false, nil
	}
	for err = p.setLength(from); err == nil && r.err == nil; {
		switch m := r.nextInFile(); m {
		case msgData:
			if err = r.receiveChunk(p); p.length-from >= writeBackEvery {
				startWriteBack(p.File, from, p.length-from)
				from = p.length
			}
		case msgWhole:
			return true, nil
		case msgDrop:
			return false, nil
		default:
			r.malformed("message %d came inside a file", m)
		}
	}
	return false, err
}

func (r *receiver) receiveChunk(p *partial) error {
	header := r.take(dataHeaderSize - 1)
	offset, left := int64(binary.BigEndian.Uint64(header)), int64(binary.BigEndian.Uint32(header[8:]))
	if offset < p.length || left == 0 || left > p.size-offset {
		r.malformed("data lies outside its file")
		return nil
	}
	r.tally.skip(offset - p.length)
	for left > 0 && r.err == nil {
		n, err := p.WriteAt(r.next(int(min(left, math.MaxInt32))), offset)
		offset, left = offset+int64(n), left-int64(n)
		p.length = offset
		if r.tally.move(int64(n)); err != nil {
			return err
		}
	}
	return nil
}
