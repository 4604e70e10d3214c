package job

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/verbena-rdma/verbena/internal/app/doctor/job/kube"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/nccllog"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/shell"
)

type kind int

const (
	// maybeLog is all else: NCCL's first line can come after any amount of other output.
	maybeLog kind = iota
	manifest
	script
)

var (
	apiVersion  = regexp.MustCompile(`(?m)(^[ \t-]*|[{,]\s*)["']?apiVersion["']?\s*:`)
	objectKind  = regexp.MustCompile(`(?m)(^[ \t-]*|[{,]\s*)["']?kind["']?\s*:`)
	interpreter = regexp.MustCompile(`\A\s*#!`)
	shellLine   = regexp.MustCompile(`\A\s*#!.*\b(ba|da|k|z)?sh\b`)
	opening     = regexp.MustCompile(`\A(\s*#.*\n)*\s*#(SBATCH\b|(PBS|BSUB) +-)`)
	directive   = regexp.MustCompile(`(?m)^#SBATCH\b`)
	jobWord     = regexp.MustCompile(`NCCL_|\b(srun|mpirun|mpiexec|torchrun|deepspeed|accelerate launch)\b|--gpus\b`)
	jobCommand  = regexp.MustCompile(`(?m)^#SBATCH\b|^[^#\n]*((^|[;&|=]|\b(export|env|declare)\b.*|=.*)[ \t"']*\w*NCCL_\w+=|\b(srun|mpirun|mpiexec|torchrun|deepspeed|accelerate launch|(docker|podman) run)[ \t])`)
)

// kindOf goes by the start of a file, never by its name. A log may begin with a
// copy of its script, so NCCL's own lines count first.
func kindOf(start []byte) (kind, error) {
	switch isShell := shellLine.Match(start); {
	case interpreter.Match(start) && !isShell && directive.Match(start):
		return script, errors.New("it is a batch script, but not for sh, bash or zsh")
	case interpreter.Match(start) && !isShell:
		return script, errUnknownKind
	case nccllog.HasRecord(start):
		return maybeLog, nil
	case opening.Match(start), isShell && (directive.Match(start) || jobWord.Match(start)):
		return script, unrendered(start)
	case isShell:
		return script, errUnknownKind
	case bytes.Contains(start, []byte("apiVersion")) && apiVersion.Match(start) && objectKind.Match(start),
		bytes.Contains(start, []byte("{{")) && kube.IsHelm(start):
		return manifest, nil
	case jobCommand.Match(start) && (shell.IsPlain(string(start)) || fence.Match(start) && !bytes.Contains(start, []byte("NCCL "))):
		return script, unrendered(start)
	}
	return maybeLog, nil
}

var (
	placeholder = regexp.MustCompile(`(?m)^(#SBATCH\b[^#\n]*|[ \t]*export NCCL_\w+=["']?)\{\{`)
	fence       = regexp.MustCompile("(?m)^```")
)

// unrendered says why what looks like a script only holds one, or is nil.
func unrendered(start []byte) error {
	if at := placeholder.FindIndex(start); at != nil {
		return fmt.Errorf("it is a template (line %d), not a script; render it first", 1+bytes.Count(start[:at[0]], []byte("\n")))
	}
	if fence.Match(start) && !shellLine.Match(start) {
		return errors.New("it is Markdown, not a script; give only what is between the ``` lines")
	}
	return nil
}
