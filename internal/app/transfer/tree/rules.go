package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"runtime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// rules tell the sender what the destination cannot hold, so that it leaves that
// out and copies the rest.
type rules byte

const (
	windowsNames rules = 1 << iota
	noLinks
	ignoresCase
	renamesTop // the only source's own name is not used

	allRules = 1<<iota - 1
)

// https://learn.microsoft.com/windows/win32/fileio/naming-a-file
var (
	windowsForbids = regexp.MustCompile(`[\x00-\x1f<>:"\\|?*]|[. ]$`)
	windowsDevice  = regexp.MustCompile(`(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.|$)`)
)

func (r rules) check(name string, kind fs.FileMode) error {
	switch {
	case r&noLinks != 0 && kind&fs.ModeSymlink != 0:
		return errors.New("is a symbolic link, and those are not made on Windows")
	case r&windowsNames == 0, name == contents:
		return nil
	case !utf8.ValidString(name), windowsForbids.MatchString(name), windowsDevice.MatchString(name):
		return errors.New("has a name that Windows does not allow; rename it")
	}
	return nil
}

// spellings are the names sent to one folder, by the form in which it compares them.
type spellings map[string]string

// claim refuses a name that would replace another of this copy.
func (s spellings) claim(name string, r rules) error {
	key := r.fold(name)
	switch earlier, taken := s[key]; {
	case !taken:
		s[key] = name
		return nil
	case earlier == name:
		return errSameName
	default:
		return fmt.Errorf("would replace %q, as the destination ignores case; rename one of them", earlier)
	}
}

var errSameName = errors.New("has the same name as an earlier source, which it would replace")

func (r rules) fold(name string) string {
	switch {
	case r&ignoresCase == 0:
		return name
	case r&windowsNames != 0:
		return strings.ToUpper(name)
	}
	return norm.NFD.String(cases.Fold().String(name)) // macOS also ignores how accents are composed
}

func (d *folder) standing() standing {
	switch {
	case d.isNew:
		return standsNew
	case d.ignoresCase():
		return standsIgnoringCase
	}
	return standsMindingCase
}

// in returns the rules inside a folder of that standing.
func (r rules) in(folder standing) rules {
	switch folder {
	case standsIgnoringCase:
		return r | ignoresCase
	case standsMindingCase:
		return r &^ ignoresCase
	default:
		return r
	}
}

// ignoresCase tries it, since every system has file systems of both kinds.
func (d *folder) ignoresCase() bool {
	ignores := runtime.GOOS == "windows" || runtime.GOOS == "darwin" // unless it can be tried
	d.withProbe(func(name string) {
		_, err := d.Lstat(strings.ToUpper(name))
		ignores = err == nil
	})
	return ignores
}
