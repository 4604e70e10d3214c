// Package job examines the files of a job on a GPU cluster: NCCL's logs after it ran,
// and its Kubernetes manifests or sbatch script before.
package job

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/kube"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/nccllog"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/sbatch"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/shell"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

const (
	// Stdin is the name that stands for standard input.
	Stdin = "-"

	startSize   = 1 << 20
	maxManifest = 64 << 20
)

var (
	errEmpty       = errors.New("it is empty")
	errUnknownKind = errors.New("it is not an NCCL log, a Kubernetes manifest or an sbatch script")
	errNoLog       = fmt.Errorf("%w; if it is a job's output, run the job again with NCCL_DEBUG=INFO; "+
		"if it is a shell script, start it with #!/bin/bash; and if it is compressed, pipe it through zcat", errUnknownKind)
)

// A refusal is a file that could be read, but not checked.
type refusal struct {
	file string
	error
}

func (r refusal) Error() string { return r.file + ": " + r.error.Error() }

type exam struct {
	start   *bufio.Reader
	log     nccllog.Log
	objects kube.Objects
	found   finding.List
}

// Examine reads files, all of one job, and returns the findings with causes first.
// It fails if a file cannot be read, or if none can be checked.
func Examine(ctx context.Context, files []string, stdin io.Reader) ([]finding.Finding, error) {
	var found []finding.Finding
	var err error
	done := make(chan struct{})
	go func() { // a read from a terminal cannot be cancelled
		found, err = examine(files, stdin)
		close(done)
	}()
	select {
	case <-done:
		return found, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func examine(files []string, stdin io.Reader) ([]finding.Finding, error) {
	e := &exam{start: bufio.NewReaderSize(nil, startSize)}
	var refusals []refusal
	for _, file := range files {
		err := e.open(file, stdin)
		if r, refused := errors.AsType[refusal](err); refused {
			refusals = append(refusals, r)
		} else if err != nil {
			return nil, err
		}
	}
	if len(refusals) == len(files) && len(files) > 1 {
		return nil, fmt.Errorf("none of the %d files can be checked; %w", len(files), refusals[0])
	} else if len(refusals) == len(files) {
		return nil, refusals[0]
	}
	return withoutRepeats(slices.Concat(e.log.Findings(), e.objects.Findings(), e.found, unchecked(refusals))), nil
}

// unchecked keeps the verdict from being ok. Only a file with nothing in it to check,
// such as a rank's empty stderr or a job's Service, leaves it so.
func unchecked(refusals []refusal) []finding.Finding {
	var found finding.List
	for _, r := range refusals {
		severity := finding.Fail
		switch {
		case errors.Is(r.error, errEmpty), errors.Is(r.error, kube.ErrNothingToCheck):
			severity = finding.Unknown
		case errors.Is(r.error, errUnknownKind):
			severity = finding.Warn
		}
		found.Add(severity, code.NotChecked, r.file, "Not checked, as "+r.error.Error()+".")
	}
	return finding.MergeAlike(found)
}

// withoutRepeats keeps one finding for a setting that reaches several commands.
func withoutRepeats(found []finding.Finding) (kept []finding.Finding) {
	type sameness struct {
		finding.Place
		code          finding.Code
		subject, text string
	}
	seen := make(map[sameness]bool)
	for _, f := range finding.NewReport(found).Findings {
		if key := (sameness{f.Place, f.Code, f.Subject, cmp.Or(f.Fix, f.Evidence)}); !seen[key] {
			seen[key], kept = true, append(kept, f)
		}
	}
	return kept
}

func (e *exam) open(name string, stdin io.Reader) error {
	if name == Stdin {
		return e.read("stdin", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder; name the files in it", name)
	}
	return e.read(name, file)
}

func (e *exam) read(name string, r io.Reader) error {
	// The decoder takes 4 KiB at a time, which would be a system call each.
	e.start.Reset(transform.NewReader(bufio.NewReaderSize(r, 64<<10), unicode.BOMOverride(transform.Nop)))
	start, err := e.start.Peek(startSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err != nil && len(bytes.TrimSpace(start)) == 0 {
		return refusal{name, errEmpty}
	}
	switch kind, err := kindOf(clean(start)); {
	case err != nil:
		return refusal{name, err}
	case kind == manifest:
		return e.readWhole(name, maxManifest, func(text []byte) error { return e.objects.Read(name, text) })
	case kind == script:
		return e.readWhole(name, shell.MaxSize, func(text []byte) error {
			found, err := sbatch.Check(name, string(text))
			if e.found = append(e.found, found...); err != nil {
				return fmt.Errorf("it cannot be read as a shell script: %w", err)
			}
			return nil
		})
	}
	return e.readLog(name, mayNeverEnd(r))
}

func (e *exam) readLog(name string, isStream bool) error {
	var text io.Reader = e.start
	if isStream {
		text = &stream{Reader: text, log: &e.log}
	}
	switch isLog, err := e.log.Read(name, text); {
	case errors.Is(err, errNoLogInStream):
		return refusal{name, err}
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case !isLog:
		return refusal{name, errNoLog}
	}
	return nil
}

// clean undoes what terminals and editors add. A byte-order mark is left in the middle by cat.
func clean(text []byte) []byte {
	text = nccllog.StripColors(text, new([]byte))
	for _, change := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\ufeff", ""}} {
		if bytes.Contains(text, []byte(change[0])) {
			text = bytes.ReplaceAll(text, []byte(change[0]), []byte(change[1]))
		}
	}
	return text
}

// readWhole checks a file that has a grammar. If only a cut-off last line breaks that, the rest counts.
func (e *exam) readWhole(name string, limit int, check func([]byte) error) error {
	text, err := io.ReadAll(io.LimitReader(e.start, int64(limit)+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	} else if len(text) > limit {
		return refusal{name, fmt.Errorf("it is larger than %v; split it, or for a cluster's lists use 'verbena doctor cluster'", size.Bytes(limit))}
	}
	text = clean(text)
	if err = check(text); err == nil {
		return nil
	}
	whole := text[:bytes.LastIndexByte(text, '\n')+1]
	if len(whole) == len(text) || len(whole) == 0 || errors.Is(err, kube.ErrTemplate) || errors.Is(err, shell.ErrTooLong) || check(whole) != nil {
		return refusal{name, err}
	}
	e.found.AddAt(finding.Place{File: name, Line: bytes.Count(whole, []byte("\n")) + 1}, finding.Unknown, code.NotChecked, "the last line",
		"It is cut off, so only the lines before it were checked.")
	return nil
}
