package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// Progress counts bytes, as a progress bar does.
type Progress interface {
	SetTotal(n int64)
	Add(n int64)
	Skip(n int64)
}

// A Tally follows a copy, at either end. The zero value is ready.
type Tally struct {
	Progress Progress     // optional
	Warn     func(string) // optional; gets each problem but the first

	Files, Folders, Links int64
	Moved                 int64 // bytes that were sent
	Reused                int64 // bytes that the destination had already
	Problems              int64 // sources that were left out
	NotKept               Losses

	firstProblem string
}

// Err reports the sources that were left out.
func (t *Tally) Err() error {
	switch t.Problems {
	case 0:
		return nil
	case 1:
		return errors.New(t.firstProblem)
	}
	return fmt.Errorf("%s (and %d more were not copied)", t.firstProblem, t.Problems-1)
}

func (t *Tally) problem(text string) {
	text = termtext.Escape(text)
	if t.Problems++; t.Problems == 1 {
		t.firstProblem = text
	} else if t.Warn != nil {
		t.Warn(text)
	}
}

func (t *Tally) setTotal(n int64) {
	if t.Progress != nil {
		t.Progress.SetTotal(n)
	}
}

func (t *Tally) move(n int64) {
	if t.Moved += n; t.Progress != nil {
		t.Progress.Add(n)
	}
}

func (t *Tally) reuse(n int64) {
	t.Reused += n
	t.skip(n)
}

func (t *Tally) skip(n int64) {
	if t.Progress != nil {
		t.Progress.Skip(n)
	}
}

// at names the path that the user knows, in place of a system call and its argument.
func at(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", termtext.Escape(path), cause(err))
}

func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}
