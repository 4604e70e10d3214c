package shell

import "errors"

// MaxSize is Slurm's own default limit on a script.
const MaxSize = 4 << 20

// Functions that call each other can take any number of steps.
const (
	maxSteps     = 50_000
	maxDepth     = 100
	maxVariables = 2_000
)

// A step can be as long as the script, and its variables longer, so work is counted
// too. The unit is one part of a word, or bytesPerUnit of text.
const (
	maxWork      = 4 << 20 // for one script
	bytesPerUnit = 16

	statementWork = 8
	argumentWork  = 4
	// A command's setting is parsed and judged after the script has been followed.
	settingWork, settingWorkPerByte = 32, 4

	// A usual script needs less than this, and takes nothing from a Budget.
	freeWork, freeWorkPerByte = 1024, 3
	maxSharedWork             = 2 * maxWork
)

// ErrTooLong is for a script that is past one of the limits.
var ErrTooLong = errors.New("it has too many commands or variables to follow, or functions that call themselves")

// A Budget bounds the work of following several scripts, as a manifest may hold
// thousands. The zero value is full.
type Budget struct{ spent int }

// spend counts work, and reports whether the script may still be followed.
func (f *follower) spend(work int) bool {
	if f.work += work; f.work > f.allowedWork {
		f.err = ErrTooLong
	}
	return f.err == nil
}

// spendOn counts the copying or hashing of a text.
func (f *follower) spendOn(text string) bool { return f.spend(1 + len(text)/bytesPerUnit) }

// keep adds a command to the script's.
func (f *follower) keep(c Command) {
	for _, s := range c.Settings {
		f.spend(settingWork + settingWorkPerByte*len(s.Value))
	}
	for _, branches := range c.Branches {
		for _, s := range branches {
			f.spend(settingWork + settingWorkPerByte*len(s.Value))
		}
	}
	f.Commands = append(f.Commands, c)
}
