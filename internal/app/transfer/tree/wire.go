package tree

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"
)

// A message is a byte, and then what its comment says. Numbers are varints, and
// text has its length in front. After → comes the receiver's answer.
type message byte

const (
	msgBegin   message = iota + 1 // how many sources there are → the rules
	msgTotal                      // their size together, for the progress bar
	msgProblem                    // text: why a source is left out
	msgEnter                      // entry → its standing, unless its parent is new
	msgLeave                      //
	msgLink                       // entry, target
	msgAsk                        // count, entries → a holding for each
	msgKeep                       // entry: the receiver's file is right
	msgFile                       // entry; then its data
	msgResume                     // entry → length, whether it is the final file; then checks, msgFrom and data
	msgCheck                      // → the digest of the next block
	msgFrom                       // how many of the receiver's bytes are right
	msgData                       // offset in 8 bytes, length in 4, bytes; what is passed over is a hole
	msgWhole                      // the file is complete
	msgDrop                       // it will not be

	// These are the extensions, which the first release does not know.
	msgSurvey // msgFile and entry, or msgEnter, entry and the same again, up to a msgLeave → a holding or standing for each
	msgOpen   // as msgEnter, but first a flag that says whether to answer
	msgLosses // all the losses so far
)

// A standing is what the receiver found in a folder's place. One that was there may be
// another file system than its parent.
type standing byte

const (
	standsMindingCase standing = iota
	standsNew                  // and so treats case as its parent does
	standsIgnoringCase
	standsUnknown // only in a survey, which as for a new folder has no answers about what is in it
)

// A holding is what the receiver has of a file.
type holding byte

const (
	holdsNothing holding = iota
	holdsSmall           // a small file of that size and time; its digest follows
	holdsSome            // something worth a msgResume
)

const (
	dataHeaderSize = 1 + 8 + 4

	maxText  = 4096 // a name, a link's target or a problem
	maxDepth = 200  // each level holds two descriptors
	maxAsk   = 256
	// smallFile is the size up to which a file is compared whole, and never resumed.
	smallFile = 1 << 20
)

var errMalformed = errors.New("the other end broke the protocol")

// An entry describes a file, folder or link.
type entry struct {
	name    string
	mode    fs.FileMode
	modTime time.Time
	size    int64
	// otherGroup says that its group is not the sender's own.
	otherGroup bool
}

// otherGroupBit is sent with the mode. A receiver ignores the bits that it does not know.
const otherGroupBit fs.FileMode = 1 << 9

// keptMode leaves out set-user-ID and set-group-ID on files: owners are not kept,
// so they would grant the receiver's rights to the sender's program.
func keptMode(mode fs.FileMode, folder bool) fs.FileMode {
	if folder {
		return mode & (fs.ModePerm | fs.ModeSetgid | fs.ModeSticky)
	}
	return mode & fs.ModePerm
}

func entryOf(name string, info fs.FileInfo) entry {
	return entry{name, keptMode(modeOf(info), info.IsDir()), info.ModTime(), info.Size(), hasOtherGroup(info)}
}

// A wire reads and writes messages. Its first error stays, and after it every
// read gives zero.
type wire struct {
	stream Stream
	err    error
	out    []byte
	in     []byte
}

func (w *wire) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *wire) malformed(format string, args ...any) {
	w.fail(fmt.Errorf("%w: %s", errMalformed, fmt.Sprintf(format, args...)))
}

func (w *wire) put(p []byte) {
	if w.err == nil {
		_, w.err = w.stream.Write(p)
	}
}

func (w *wire) putByte(b byte)       { w.put(append(w.out[:0], b)) }
func (w *wire) putMessage(m message) { w.putByte(byte(m)) }

func (w *wire) putNumber(n int64) {
	w.out = binary.AppendVarint(w.out[:0], n)
	w.put(w.out)
}

func (w *wire) putFlag(on bool) {
	if on {
		w.putNumber(1)
	} else {
		w.putNumber(0)
	}
}

func (w *wire) putText(text string) {
	w.out = append(binary.AppendVarint(w.out[:0], int64(len(text))), text...)
	w.put(w.out)
}

func (w *wire) putEntry(e entry) {
	w.putText(e.name)
	if e.otherGroup {
		e.mode |= otherGroupBit
	}
	w.out = w.out[:0]
	for _, n := range [...]int64{int64(e.mode), e.modTime.Unix(), int64(e.modTime.Nanosecond()), e.size} {
		w.out = binary.AppendVarint(w.out, n)
	}
	w.put(w.out)
}

func (w *wire) flush() {
	if w.err == nil {
		w.err = w.stream.Flush()
	}
}

// next returns up to limit bytes, from within a message.
func (w *wire) next(limit int) (p []byte) {
	if w.err == nil {
		if p, w.err = w.stream.Next(limit); errors.Is(w.err, io.EOF) {
			w.err = fmt.Errorf("%w: its stream ends in the middle", errMalformed)
		}
	}
	return p
}

// take returns n bytes, which are valid until the next read.
func (w *wire) take(n int) []byte {
	for w.in = w.in[:0]; len(w.in) < n; {
		if w.in = append(w.in, w.next(n-len(w.in))...); w.err != nil {
			return make([]byte, n)
		}
	}
	return w.in
}

func (w *wire) ReadByte() (byte, error) { return w.take(1)[0], w.err }

func (w *wire) message() message { return message(w.take(1)[0]) }

func (w *wire) number(least, most int64) int64 {
	n, err := binary.ReadVarint(w)
	if err != nil || n < least || n > most {
		w.malformed("a number is out of range")
		return 0
	}
	return n
}

func (w *wire) count(most int64) int64 { return w.number(0, most) }
func (w *wire) flag() bool             { return w.count(1) == 1 }
func (w *wire) text() string           { return string(w.take(int(w.count(maxText)))) }
func (w *wire) digest() digest         { return digest(w.take(len(digest{}))) }

func (w *wire) entry(folder bool) entry {
	name, mode := w.text(), fs.FileMode(w.count(math.MaxUint32))
	return entry{
		name:       name,
		mode:       keptMode(mode, folder),
		otherGroup: mode&otherGroupBit != 0,
		modTime:    time.Unix(w.number(math.MinInt64, math.MaxInt64), w.count(1e9-1)),
		size:       w.count(math.MaxInt64),
	}
}
