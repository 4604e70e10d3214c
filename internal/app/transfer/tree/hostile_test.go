package tree

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// A script is what a mock sender says.
type script []byte

func say(m message, more func(*wire)) script {
	var r recording
	w := wire{stream: &r}
	if w.putMessage(m); more != nil {
		more(&w)
	}
	return r.out.Bytes()
}

func sayEntry(m message, name string, size int64) script {
	return say(m, func(w *wire) { w.putEntry(entry{name, fs.ModeSetuid | 0o777, time.Unix(1, 0), size, false}) })
}

func sayData(offset uint64, text string) script {
	header := binary.BigEndian.AppendUint64(say(msgData, nil), offset)
	return append(binary.BigEndian.AppendUint32(header, uint32(len(text))), text...)
}

func sayFile(name string) script {
	return slices.Concat(sayEntry(msgFile, name, 4), sayData(0, "evil"), say(msgWhole, nil))
}

func sayLink(name, target string) script {
	return append(sayEntry(msgLink, name, 0), say(0, func(w *wire) { w.putText(target) })[1:]...)
}

func sayEnter(name string) script { return sayEntry(msgEnter, name, 0) }

var (
	sayBegin = say(msgBegin, func(w *wire) { w.putNumber(1) })
	sayLeave = say(msgLeave, nil)
)

// playTo gives a script to a receiver that asked for "asked" and "*.log", and
// fails the test if anything else has changed.
func playTo(t *testing.T, base string, recursive bool, s script) error {
	write(t, base+"/outside/secret", []byte("mine"))
	write(t, base+"/dst/secret", []byte("mine"))
	others := func() map[string]string {
		found := describe(t, base)
		found["dst"] = found["dst"][:len("drwxr-xr-x")] // its time changes
		for path := range found {
			if name := strings.Split(path+"/", "/")[1]; name == "asked" || name == partialName("asked") ||
				strings.HasSuffix(name, ".log") && name[0] != '.' {
				delete(found, path)
			}
		}
		return found
	}
	before := others()
	stream := &recording{in: *bytes.NewBuffer(slices.Concat(sayBegin, s))}
	err := Receive(stream, Destination{base + "/dst", recursive, []string{"/srv/asked", "*.log"}}, new(Tally))
	wantSame(t, others(), before)
	return err
}

func TestAHostileSenderStaysInWhatWasAskedFor(t *testing.T) {
	const notPlain, notAsked, notFolder, broken = "not a plain file name", "not asked for", "is a file or a link here", "broke the protocol"
	in := func(steps ...script) script {
		return slices.Concat(sayEnter("asked"), slices.Concat(steps...), sayLeave)
	}
	for name, c := range map[string]struct {
		script script
		want   string // no error if empty
	}{
		"an honest one":             {slices.Concat(in(sayFile("f")), sayFile("a.log")), ""},
		"a survey of the parent":    {in(say(msgSurvey, nil), sayEnter(".."), sayEntry(msgFile, "secret", 4)), notPlain},
		"a survey of other names":   {slices.Concat(say(msgSurvey, nil), sayEntry(msgFile, "secret", 4)), notAsked},
		"a survey without a bottom": {in(say(msgSurvey, nil), bytes.Repeat(sayEnter("d"), maxDepth+1)), "folders deep"},
		"a survey through a link":   {in(sayLink("l", "../../outside"), say(msgSurvey, nil), sayEnter("l"), sayLeave, sayLeave), ""},
		"dot dot":                   {in(sayEnter(".."), sayFile("secret")), notPlain},
		"dot dot in a path":         {in(sayFile("../../outside/secret")), notPlain},
		"an absolute path":          {sayFile("/asked"), notPlain},
		"no name":                   {in(sayFile("")), notPlain},
		"a partial copy's name":     {in(sayFile(partialName("f"))), notPlain},
		"leaving too often":         {slices.Concat(in(), sayLeave, sayFile("asked")), broken},
		"into its own link":         {in(sayLink("l", "../../outside"), sayEnter("l"), sayFile("secret")), notFolder},
		"into a link beside it":     {in(sayLink("l", ".."), sayEnter("l"), sayFile("secret")), notFolder},
		"through its own link":      {in(sayLink("l", "../../outside"), sayFile("l/secret")), notPlain},
		"onto its own link":         {in(sayLink("l", "../../outside/secret"), sayFile("l")), ""},
		"a mode through a link":     {in(sayLink("l", "../secret"), sayEntry(msgKeep, "l", 4)), "changed"},
		"a link at the top":         {sayLink("asked", "../outside"), notAsked},
		"another file":              {slices.Concat(sayFile("asked"), sayFile("secret")), notAsked},
		"a hidden match":            {sayFile(".evil.log"), notAsked},
		"another file's mode":       {sayEntry(msgKeep, "secret", 4), notAsked},
		"another file's digest":     {append(say(msgAsk, func(w *wire) { w.putNumber(1) }), sayEntry(0, "secret", 4)[1:]...), notAsked},
		"the destination itself":    {slices.Concat(sayEnter("."), sayFile("secret")), notAsked},
		"data past the end":         {slices.Concat(sayEntry(msgFile, "asked", 3), sayData(0, "evil")), broken},
		"data that wraps":           {slices.Concat(sayEntry(msgFile, "asked", 9), sayData(math.MaxInt64, "evil")), broken},
		"no end":                    {sayEnter("asked"), broken},
		"endless folders":           {bytes.Repeat(sayEnter("a.log"), maxDepth+1), "nest more than"},
	} {
		t.Run(name, func(t *testing.T) {
			if systemRules&noLinks != 0 && strings.Contains(name, "link") {
				c.want = notPlain
			}
			if err := playTo(t, t.TempDir(), true, c.script); c.want == "" {
				expect.OK(t, err)
			} else {
				expect.ErrText(t, err, c.want)
			}
		})
	}
	expect.ErrText(t, playTo(t, t.TempDir(), false, in(sayFile("f"))), notAsked)
}

func TestALinkInTheDestinationIsNotFollowed(t *testing.T) {
	if systemRules&noLinks != 0 {
		t.Skip("making a link takes a privilege")
	}
	base := t.TempDir()
	expect.OK(t, os.Mkdir(base+"/dst", 0o755))
	expect.OK(t, os.Symlink(".", base+"/dst/asked"))
	expect.ErrText(t, playTo(t, base, true, slices.Concat(sayEnter("asked"), sayFile("secret"), sayLeave)), "is a file or a link")
}

func TestTheLastOfOneNameWins(t *testing.T) {
	base := t.TempDir()
	same := bytes.Repeat(sayFile("f"), 2)
	for _, name := range strings.Split("abcdefghijklmnopq"[:fewFiles], "") {
		same = append(same, sayFile(name)...)
	}
	last := slices.Concat(sayEntry(msgFile, "f", 4), sayData(0, "last"), say(msgWhole, nil))
	expect.OK(t, playTo(t, base, true, slices.Concat(sayEnter("asked"), same, last, sayLeave)))
	if got, _ := os.ReadFile(base + "/dst/asked/f"); string(got) != "last" {
		t.Errorf("got %q", got)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte(slices.Concat(sayFile("f"), sayLink("l", "../secret"), sayEnter("d"), sayLeave, sayEntry(msgKeep, "f", 4))))
	f.Add([]byte(slices.Concat(sayEntry(msgResume, "f", 4), say(msgFrom, func(w *wire) { w.putNumber(0) }), say(msgDrop, nil))))
	f.Fuzz(func(t *testing.T, s []byte) {
		base := t.TempDir()
		write(t, base+"/dst/secret", []byte("mine"))
		before := describe(t, base)["dst/secret"]
		stream := &recording{in: *bytes.NewBuffer(slices.Concat(sayBegin, sayEnter("asked"), s))}
		_ = Receive(stream, Destination{base + "/dst", true, []string{"asked"}}, new(Tally))
		_ = fs.WalkDir(os.DirFS(base), "dst/asked", func(path string, d fs.DirEntry, _ error) error {
			if d != nil && d.IsDir() {
				_ = os.Chmod(base+"/"+path, 0o700) // so that it can be removed
			}
			return nil
		})
		expect.OK(t, os.RemoveAll(base+"/dst/asked"))
		_ = os.Remove(base + "/dst/" + partialName("asked"))
		if got := describe(t, base); len(got) != 2 || got["dst/secret"] != before {
			t.Errorf("got %q", got)
		}
	})
}
