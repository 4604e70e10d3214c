package tree

import (
	"io/fs"
	"os"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

// A survey asks about many folders and their files in one round trip, before they are sent.
const (
	// surveyEntries keeps the answers, at 33 bytes each, to 8 records of the smallest size. A channel
	// holds those unread, so the receiver never waits for a sender that is still asking.
	surveyEntries = 8 * channel.MinRecordSize / (1 + len(digest{}))
	// surveyBytes is how much the receiver may hash while the sender waits.
	surveyBytes = 256 << 20
)

// findings are what the receiver has in one folder, as far as a survey went.
type findings struct {
	standing standing
	files    map[string]answer
	folders  map[string]*findings
}

func newFindings() *findings {
	return &findings{standsUnknown, map[string]answer{}, map[string]*findings{}}
}

// A question is about a file of that size, or about a folder and what is in it.
type question struct {
	name     string
	size     int64
	isFolder bool
	inside   []question
}

type surveyor struct {
	*wire
	rules   rules
	entries int
	bytes   int64
}

// needsSurvey leaves out a folder that takes the destination's name or place.
func (s *sender) needsSurvey(l level, src source) bool {
	return s.extended && src.kind.IsDir() && !l.isNew && l.found.folders[src.name] == nil &&
		src.name != contents && (l.depth > 0 || l.merges)
}

// survey fills l.found for the first of the folders among sources, and for as many more as the limits allow.
func (s *sender) survey(l level, sources []source) {
	var folders []source
	for _, src := range sources {
		if s.needsSurvey(l, src) {
			folders = append(folders, src)
		}
	}
	s.putMessage(msgSurvey)
	v := surveyor{wire: &s.wire, rules: l.rules}
	questions := v.ask(l.origin, l.depth, folders)
	s.flush()
	s.readFindings(l.found, questions)
}

// ask passes over what it cannot read. Sending that will say why.
func (v *surveyor) ask(in origin, depth int, sources []source) (questions []question) {
	defer v.putMessage(msgLeave)
	for _, src := range sources {
		if v.entries == surveyEntries || v.bytes >= surveyBytes {
			break
		}
		if isPartialName(src.name) || v.rules.check(src.name, src.kind) != nil {
			continue
		}
		switch {
		case src.kind.IsDir() && depth < maxDepth:
			v.entries++
			v.putMessage(msgEnter)
			v.putEntry(entry{name: src.name})
			questions = append(questions, question{name: src.name, isFolder: true, inside: v.askInside(in, depth+1, src)})
		case src.kind.IsRegular():
			info, err := in.Lstat(src.open)
			if err != nil {
				continue
			}
			if v.entries++; info.Size() <= smallFile {
				v.bytes += info.Size()
			}
			v.putMessage(msgFile)
			v.putEntry(entryOf(src.name, info))
			questions = append(questions, question{name: src.name, size: info.Size()})
		}
	}
	return questions
}

func (v *surveyor) askInside(parent origin, depth int, src source) []question {
	root, err := parent.OpenRoot(src.open)
	if err != nil {
		return v.ask(nil, depth, nil)
	}
	defer root.Close()
	var found []os.DirEntry
	if list, err := openListing(root); err == nil {
		found, _ = list.ReadDir(surveyEntries - v.entries + 1)
		list.Close()
	}
	return v.ask(root, depth, sourcesOf(found))
}

func (s *sender) readFindings(into *findings, questions []question) {
	for _, q := range questions {
		if !q.isFolder {
			into.files[q.name] = s.readAnswer(q.size)
			continue
		}
		sub := newFindings()
		into.folders[q.name], sub.standing = sub, standing(s.count(int64(standsUnknown)))
		if sub.standing != standsNew && sub.standing != standsUnknown {
			s.readFindings(sub, q.inside)
		}
	}
}

// survey answers the questions about d, which is nil if it is not there.
func (r *receiver) survey(d *folder, depth int) {
	for r.err == nil {
		m := r.message()
		if m == msgLeave {
			return
		} else if m != msgFile && (m != msgEnter || depth > maxDepth) {
			r.malformed("message %d came in a survey, %d folders deep", m, depth)
			return
		}
		var kind fs.FileMode
		if m == msgEnter {
			kind = fs.ModeDir
		}
		e := r.entry(kind.IsDir())
		name, err := r.admit(e.name, kind, depth == 1)
		switch e.name = name; {
		case err != nil:
			r.fail(err)
		case d == nil && kind.IsDir():
			r.survey(nil, depth+1)
		case d == nil:
		case kind.IsDir():
			r.surveyFolder(d, name, depth+1)
		case mayBeAlias(name):
			r.putNumber(int64(holdsNothing))
		default:
			r.fail(r.answer(d, e))
		}
	}
}

func (r *receiver) surveyFolder(parent *folder, name string, depth int) {
	d, found := parent.look(name)
	if r.putNumber(int64(found)); d != nil {
		defer d.close()
	}
	r.survey(d, depth)
}

// look opens a folder in d, if it is there. Entering it will report what is wrong.
func (d *folder) look(name string) (*folder, standing) {
	if mayBeAlias(name) {
		return nil, standsUnknown
	}
	// It must be writable to find out how it treats case. Who else may enter it is settled later.
	if err := d.reopen(name, entry{mode: fs.ModePerm}); os.IsNotExist(err) {
		return nil, standsNew
	} else if err != nil {
		return nil, standsUnknown
	}
	root, err := d.OpenRoot(name)
	if err != nil {
		return nil, standsUnknown
	}
	sub, err := newFolder(root)
	if err != nil {
		return nil, standsUnknown
	}
	return sub, sub.standing()
}
