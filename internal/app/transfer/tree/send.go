package tree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
)

type sender struct {
	wire
	digester
	tally    *Tally
	total    chan int64
	extended bool
}

// Send sends the sources, and returns once the receiver has stored them. One that
// cannot be read is left out, and noted in the tally.
func Send(stream Stream, sources Sources, tally *Tally) error {
	s := &sender{wire: wire{stream: stream}, tally: tally, total: make(chan int64, 1), extended: sources.Extended}
	found, problems := sources.find()
	if sources.Measure {
		var measuring sync.WaitGroup
		stop := make(chan struct{})
		measuring.Go(func() { s.total <- measure(found, stop) })
		defer measuring.Wait()
		defer close(stop)
	}
	s.putMessage(msgBegin)
	s.putNumber(int64(len(found) + len(problems)))
	s.flush()
	top := level{origin: anywhere{}, rules: rules(s.count(allRules)), sent: spellings{}, found: newFindings(), merges: len(found) > 1}
	for _, problem := range problems {
		s.leaveOut(problem)
	}
	for group := range slices.Chunk(found, maxAsk) {
		s.sendGroup(top, slices.Clone(group)) // measure still reads them
	}
	if s.err != nil {
		return s.err
	}
	return stream.Finish()
}

// A level is a folder that is being sent.
type level struct {
	origin
	depth int
	isNew bool // at the receiver, so there is nothing to ask about
	rules rules
	sent  spellings
	found *findings
	// merges says that names come from several sources, and so may repeat.
	merges bool
}

func (l level) at(src source, err error) error { return at(filepath.Join(l.Name(), src.open), err) }

func (s *sender) leaveOut(problem error) {
	if s.err != nil {
		return
	}
	text := problem.Error()
	text = text[max(len(text)-maxText, 0):] // the cause is at the end
	s.tally.problem(text)
	s.putMessage(msgProblem)
	s.putText(text)
}

func (s *sender) announceTotal() {
	if len(s.total) > 0 {
		total := <-s.total
		s.tally.setTotal(total)
		s.putMessage(msgTotal)
		s.putNumber(total)
	}
}

// vet says why the destination cannot have src, if that is so.
func (l level) vet(src source) error {
	switch {
	case isPartialName(src.name):
		return errors.New("is a partial copy; finish that copy, or remove it")
	case l.depth == 0 && l.rules&renamesTop != 0:
		return nil
	}
	if err := l.rules.check(src.name, src.kind); err != nil {
		return err
	}
	if src.name == contents || !l.merges && l.rules&ignoresCase == 0 {
		return nil
	}
	return l.sent.claim(src.name, l.rules)
}

func (s *sender) sendGroup(l level, group []source) {
	group = slices.DeleteFunc(group, func(src source) bool {
		problem := l.vet(src)
		if problem != nil {
			s.leaveOut(l.at(src, problem))
		}
		return problem != nil
	})
	answers := s.ask(l, group)
	for i, src := range group {
		if s.announceTotal(); s.err != nil {
			return
		}
		if s.needsSurvey(l, src) {
			s.survey(l, group[i:])
		}
		var problem error
		switch {
		case src.kind.IsRegular():
			problem = s.sendFile(l, src, answers[i])
		case src.kind.IsDir():
			problem = s.sendFolder(l, src)
		case src.kind&fs.ModeSymlink != 0:
			problem = s.sendLink(l, src)
		case src.kind&fs.ModeIrregular != 0:
			problem = errors.New("is a junction, or of another kind that cannot be copied")
		default:
			problem = errSpecial
		}
		if problem != nil {
			s.leaveOut(l.at(src, problem))
		}
	}
}

type answer struct {
	holding holding
	digest  digest
	size    int64 // that the question named
}

// ask learns in one round trip what the receiver has of a group's files, unless a survey has.
func (s *sender) ask(l level, group []source) []answer {
	answers := make([]answer, len(group))
	var files []int
	var entries []entry
	for i, src := range group {
		if l.isNew || !src.kind.IsRegular() {
			continue
		}
		if known, ok := l.found.files[src.name]; ok {
			answers[i] = known
		} else if info, err := l.Lstat(src.open); err == nil { // or else opening it will say why not
			files, entries = append(files, i), append(entries, entryOf(src.name, info))
			answers[i].size = info.Size()
		}
	}
	if len(files) == 0 {
		return answers
	}
	s.putMessage(msgAsk)
	s.putNumber(int64(len(files)))
	for _, e := range entries {
		s.putEntry(e)
	}
	s.flush()
	for _, i := range files {
		answers[i] = s.readAnswer(answers[i].size)
	}
	return answers
}

func (s *sender) readAnswer(size int64) answer {
	a := answer{holding: holding(s.count(int64(holdsSome))), size: size}
	if a.holding == holdsSmall {
		a.digest = s.digest()
	}
	return a
}

func (s *sender) sendLink(l level, src source) error {
	target, err := l.Readlink(src.open)
	if err != nil {
		return err
	}
	info, err := l.Lstat(src.open)
	if err != nil {
		return err
	}
	s.putMessage(msgLink)
	s.putEntry(entryOf(src.name, info))
	s.putText(filepath.ToSlash(target))
	s.tally.Links++
	return nil
}

func (s *sender) sendFolder(parent level, src source) error {
	if parent.depth == maxDepth {
		return fmt.Errorf("lies more than %d folders deep", maxDepth)
	}
	root, err := parent.OpenRoot(src.open)
	if err != nil {
		return err
	}
	defer root.Close()
	list, err := openListing(root)
	if err != nil {
		return err
	}
	defer list.Close()
	info, err := list.Stat()
	if err != nil {
		return err
	}

	l := level{origin: root, depth: parent.depth + 1, sent: spellings{}, found: parent.found.folders[src.name]}
	if delete(parent.found.folders, src.name); l.found == nil {
		l.found = newFindings()
	}
	if src.name == contents {
		l.sent, l.merges = parent.sent, parent.merges
	}
	e := entryOf(src.name, info)
	e.mode = plainMode(list, e.mode)
	s.noteLosses(list, info)
	folder := l.found.standing
	if parent.isNew {
		folder = standsNew
	}
	folder = s.enter(e, folder)
	defer s.putMessage(msgLeave)
	l.isNew, l.rules = folder == standsNew, parent.rules.in(folder)
	s.tally.Folders++
	for s.err == nil {
		found, err := list.ReadDir(maxAsk)
		if s.sendGroup(l, sourcesOf(found)); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// enter returns the folder's standing, and waits for that only if it is unknown.
func (s *sender) enter(e entry, known standing) standing {
	if s.extended {
		s.putMessage(msgOpen)
		s.putFlag(known == standsUnknown)
	} else {
		s.putMessage(msgEnter)
	}
	if s.putEntry(e); known != standsUnknown {
		return known
	}
	s.flush()
	return standing(s.count(int64(standsIgnoringCase)))
}

func sourcesOf(found []fs.DirEntry) []source {
	sources := make([]source, len(found))
	for i, f := range found {
		sources[i] = source{f.Name(), f.Name(), f.Type()}
	}
	return sources
}
