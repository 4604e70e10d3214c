package tree

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
)

type receiver struct {
	wire
	digester
	dest    Destination
	rename  string    // the only source's name, if the destination is no folder
	folders []*folder // the destination, and those entered below it
	commits committer
	tally   *Tally

	source     string  // the sender's name for the last entry
	unfinished string  // the source that the destination is an unfinished copy of
	marked     *folder // the one that has the marker, once it has been entered
}

// Receive stores what the sender sends, and confirms it once all is on the disk.
// After an error, files that arrived whole still get their names.
func Receive(stream Stream, dest Destination, tally *Tally) error {
	top, rename, err := dest.open()
	if err != nil {
		return err
	}
	r := &receiver{wire: wire{stream: stream}, dest: dest, rename: rename, folders: []*folder{top}, tally: tally}
	err = r.receiveAll()
	for _, d := range r.folders {
		d.final = nil
		_ = r.commit(d) // drain returns it
	}
	err = cmp.Or(err, r.commits.drain())
	if err := cmp.Or(err, r.finishMarked(err)); err != nil {
		return err
	}
	return stream.Confirm()
}

func (r *receiver) commit(d *folder) error {
	if d == r.marked { // see finishMarked
		return nil
	}
	return r.commits.addFolder(d)
}

func (r *receiver) current() *folder { return r.folders[len(r.folders)-1] }

func (r *receiver) receiveAll() error {
	if r.message() != msgBegin {
		r.malformed("it did not begin")
	}
	several := r.count(math.MaxInt64) > 1
	if several && r.rename != "" {
		return at(r.dest.Path, errors.New("is not a folder, and there are several sources"))
	}
	if !several && r.rename == "" && r.dest.Recursive {
		r.unfinished = r.current().unfinishedSource()
	}
	r.putNumber(int64(r.rules(several)))
	r.flush()
	for r.err == nil {
		next, err := r.stream.Next(1)
		switch {
		case err == nil:
			r.fail(r.handle(message(next[0])))
		case !errors.Is(err, io.EOF):
			return err
		case len(r.folders) > 1:
			r.malformed("its stream ends inside a folder")
		default:
			return nil
		}
	}
	return r.err
}

func (r *receiver) rules(several bool) rules {
	found := systemRules
	if r.rename != "" || r.unfinished != "" {
		found |= renamesTop
	}
	if (several || r.dest.Recursive) && r.current().ignoresCase() {
		found |= ignoresCase
	}
	return found
}

func (r *receiver) handle(m message) error {
	switch m {
	case msgTotal:
		r.tally.setTotal(r.count(math.MaxInt64))
	case msgProblem:
		if text := r.text(); r.err == nil {
			r.tally.problem(text)
		}
	case msgEnter, msgOpen:
		answer := !r.current().isNew
		if m == msgOpen {
			answer = r.flag()
		}
		return r.withEntry(fs.ModeDir, func(d *folder, e entry) error { return r.enter(d, e, answer) })
	case msgSurvey:
		r.survey(r.current(), len(r.folders))
		r.flush()
	case msgLosses:
		r.tally.NotKept = Losses(r.count(math.MaxUint8))
	case msgLeave:
		return r.leave()
	case msgLink:
		return r.withEntry(fs.ModeSymlink, r.link)
	case msgAsk:
		for range r.count(maxAsk) {
			r.fail(r.withEntry(0, r.answer))
		}
		r.flush()
	case msgKeep:
		return r.withEntry(0, r.keep)
	case msgFile:
		return r.withEntry(0, r.receiveFile)
	case msgResume:
		return r.withEntry(0, r.resumeFile)
	default:
		r.malformed("message %d is unknown here", m)
	}
	return nil
}

// withEntry and survey are the only ways by which a name from the sender reaches the file system.
func (r *receiver) withEntry(kind fs.FileMode, use func(*folder, entry) error) (err error) {
	e := r.entry(kind.IsDir())
	r.source = e.name
	if e.name, err = r.admit(e.name, kind, len(r.folders) == 1); err != nil {
		return err
	}
	d := r.current()
	if mayBeAlias(e.name) {
		r.fail(r.commits.drain()) // a file gets its alias with its name
		if err := d.checkAlias(e.name); err != nil {
			return d.at(e.name, err)
		}
	}
	return d.at(e.name, explainFull(use(d, e)))
}

func (r *receiver) enter(parent *folder, e entry, answer bool) error {
	if len(r.folders) > maxDepth {
		r.malformed("folders nest more than %d deep", maxDepth)
		return nil
	}
	enter := (*folder).enter
	if len(r.folders) == 1 {
		enter = r.enterTop
	}
	d, err := enter(parent, e)
	if err != nil {
		return err
	}
	r.folders = append(r.folders, d)
	r.tally.Folders++
	if answer {
		r.putNumber(int64(d.standing()))
		r.flush()
	}
	return nil
}

func (r *receiver) leave() error {
	if len(r.folders) == 1 {
		r.malformed("it tried to leave the destination")
		return nil
	}
	d := r.current()
	r.folders = r.folders[:len(r.folders)-1]
	return r.commit(d)
}

func (r *receiver) link(d *folder, e entry) error {
	target := r.text()
	if r.err != nil {
		return nil
	}
	r.tally.Links++
	return d.link(e, target)
}

func (r *receiver) keep(d *folder, e entry) error {
	r.tally.reuse(e.size)
	r.tally.Files++
	return d.keep(e)
}

func (r *receiver) answer(d *folder, e entry) error {
	holds, sum := r.holding(d, e)
	if r.putNumber(int64(holds)); holds == holdsSmall {
		r.put(sum[:])
	}
	return nil
}

func (r *receiver) holding(d *folder, e entry) (holding, digest) {
	if _, err := d.Lstat(partialName(e.name)); err == nil {
		return holdsSome, digest{}
	}
	file := d.openAlike(e)
	if file == nil {
		return holdsNothing, digest{}
	}
	defer file.Close()
	if e.size > smallFile {
		return holdsSome, digest{}
	}
	sum, err := r.sum(file, 0, e.size)
	if err != nil {
		return holdsNothing, digest{}
	}
	return holdsSmall, sum
}
