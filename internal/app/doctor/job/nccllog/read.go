package nccllog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"regexp"
	"slices"
)

const (
	// A longer line, such as a day of progress bars, is read in pieces.
	pieceSize = 256 << 10
	// Pieces overlap by more than a record, which NCCL cuts at about 1 KiB.
	overlap = 4 << 10
)

// HasRecord reports whether text has a whole line of NCCL's, outside any # comment.
func HasRecord(text []byte) bool {
	for line := range bytes.Lines(text) {
		if at, _ := findMarker(line); at >= 0 && parseHead(line[:at]).host != nil && !contains(line[max(0, at-overlap):at], "#") {
			return true
		}
	}
	return false
}

// Read adds a file of UTF-8 text, and reports whether anything in it came from NCCL.
func (l *Log) Read(name string, r io.Reader) (isLog bool, err error) {
	if l.files == nil {
		l.hostNamed, l.overflow, l.networks = map[string]*host{}, map[processID]*process{}, map[string]*network{}
		l.lists = map[string][]device{}
	}
	l.files = append(l.files, name)
	l.at = position{file: int32(len(l.files)), line: 1}
	l.isLog = false
	lines := bufio.NewReaderSize(r, pieceSize)
	var carried, uncolored []byte
	for l.err == nil {
		line, err := lines.ReadSlice('\n')
		if len(carried) > 0 {
			line = append(carried, line...)
			carried = line[:0]
		}
		// Progress bars start again with a carriage return, and a record may follow one.
		for rest := withPlainSpaces(StripColors(line, &uncolored)); len(rest) > 0; {
			part, next, ended := bytes.Cut(rest, []byte("\r"))
			l.readLine(part, err != nil && !ended)
			rest = next
		}
		switch {
		case err == nil:
			l.at.line++
		case errors.Is(err, bufio.ErrBufferFull):
			carried = append(carried, line[len(line)-overlap:]...)
		case err == io.EOF:
			return l.isLog, l.err
		default:
			return false, err
		}
	}
	return false, l.err
}

// withPlainSpaces undoes a copy from a page or a chat.
func withPlainSpaces(line []byte) []byte {
	const noBreak = "\u00a0"
	if contains(line, noBreak) {
		return bytes.ReplaceAll(line, []byte(noBreak), []byte(" "))
	}
	return line
}

// Recognized reports whether the file that is being read has had anything from NCCL.
func (l *Log) Recognized() bool { return l.isLog }

func (l *Log) noteSign() {
	if l.isLog = true; !l.first.seen() {
		l.first = l.at
	}
}

// readLine finds the records in a line. It never strips a launcher's prefix, as
// those stack, and ranks that share a pipe can put several records on one line.
func (l *Log) readLine(line []byte, mayBeCut bool) {
	if !l.isLog && onlyCites(line) {
		return
	}
	at, isWarning := findMarker(line)
	if at < 0 {
		l.readForeign(line, mayBeCut)
		return
	}
	inJSON := line[0] == '{'
	for at >= 0 {
		r := record{head: line[:at], text: line[at+len(infoMarker):]}
		warning := isWarning
		line = r.text
		if at, isWarning = findMarker(line); at >= 0 {
			r.text = line[:parseHead(line[:at]).start]
		}
		r.trim(inJSON, mayBeCut && at < 0)
		l.noteSign()
		if warning {
			l.readWarning(&r)
		} else {
			l.readInfo(&r)
		}
	}
}

func contains(text []byte, part string) bool { return bytes.Contains(text, []byte(part)) }

func containsAny(text []byte, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return contains(text, part) })
}

func starts(text []byte, prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }

// after returns what follows the first of a part, or nil.
func after(text []byte, part string) []byte {
	_, rest, _ := bytes.Cut(text, []byte(part))
	return rest
}

var (
	// failureLine has the wordings of PyTorch, XLA, Horovod, CuPy and NCCL's tests and examples, and ncclGetErrorString's, which any program may print.
	failureLine = regexp.MustCompile(`NCCL ([Ee]rror( in| \d+)?:|timeout in:|operation .* failed|communicator was aborted)|Test NCCL failure|` +
		`[Nn]ccl(\w*Error|Invalid\w+|\w+ failed): |unhandled (system|cuda) error|remote process exited or|with NCCL_DEBUG=\w+ for details\)|thread terminated with exception|` +
		`\[E[\d:. ]+ProcessGroupNCCL|DistBackendError: |NCCL (error|failure) \S+:\d+ '`)
	timeouts = []string{"Watchdog caught collective operation timeout", "watchdog got stuck"}
	// exits report a death.
	exits = []string{
		"ChildFailedError", "failed (exitcode: ", "]: Traceback (most", "ProcessExitedException", "DistNetworkError: ", "DistStoreError: ", // PyTorch
		"exited on signal", "exited with non-zero status", "has exited due to process", "Primary job  terminated", "MPI_ABORT was invoked", // Open MPI
		"lost communication with a remote daemon", "Process received signal", "BAD TERMINATION OF", // and MPICH
		" CANCELLED AT ", "oom-kill event", "oom_kill event", // Slurm
		"Terminating process because", "Exiting to ensure a consistent", // JAX
		"exits with return code", " died, exit code", "Test CUDA failure", ": Test failure ", // DeepSpeed, vLLM and nccl-tests
		"terminate called", "Fatal Python error: ", "] Caught signal 11", "] Caught signal 7", "(core dumped)", // libstdc++, Python, UCX and the shell
	}
	// hints may be of an error that the program caught, or of a helper's death.
	hints = []string{"Traceback (most recent call last)", "CUDA error: ", "CUDA out of memory", "ActorDiedError", "Segmentation fault", " Killed   "}
)

// A phrase of at least 10 bytes has 8 that start on a multiple of 3, wherever it stands in a line.
const window, stride = 8, 3

func hashWindow(text []byte) uint64 {
	return binary.LittleEndian.Uint64(text) * 0x9e3779b97f4a7c15 >> 48
}

// phraseStarts has the first windows of all that readForeign looks for in a line without NCCL's name.
var phraseStarts = func() (set [1 << 16]bool) {
	for _, phrase := range slices.Concat(exits, hints, []string{"libibverbs: ", "Last error:", "libfabric:", "srun: error: ", "Out of bounds"}) {
		for i := range stride {
			set[hashWindow([]byte(phrase[i:]))] = true
		}
	}
	return set
}()

// mayHavePhrase rules out most of a program's output in one pass, where a search for each phrase takes forty.
func mayHavePhrase(line []byte) bool {
	for ; len(line) >= window; line = line[stride:] {
		if phraseStarts[hashWindow(line)] {
			return true
		}
	}
	return false
}

// readForeign reads what libibverbs, programs and launchers say, and NCCL's bare version line.
func (l *Log) readForeign(line []byte, mayBeCut bool) {
	follows := l.lastErrorAt == position{l.at.file, l.at.line - 1}
	mentions := containsAny(line, "NCCL", "nccl")
	if !follows && !mentions && !mayHavePhrase(line) {
		return
	}
	if complaint := after(line, "libibverbs: "); complaint != nil {
		r := record{text: complaint}
		r.trim(false, false)
		l.readLibrary(r.text)
	}
	quoted := after(line, "Last error:")
	if quoted != nil {
		l.lastErrorAt = l.at
		quoted = bytes.TrimPrefix(bytes.TrimSpace(quoted), []byte(`\n`))
	} else if follows {
		quoted = line
	}
	whole := &record{text: bytes.TrimSpace(line)}
	switch {
	case mentions && containsAny(line, timeouts...):
		l.noteSign()
		l.noteProblem(watchdog, whole, nil)
	case mentions && failureLine.Match(line):
		l.noteSign()
		l.readVersion(line)
		l.died = true
		l.noteProblem(programError, whole, nil)
		if entry, _, found := bytes.Cut(after(line, "(may be unrelated) '"), []byte("'.")); found { // XLA's quotation
			quoted = entry
		}
	case containsAny(line, exits...), contains(line, "Out of bounds values") && contains(line, "FAILED"),
		contains(line, "srun: error: ") && containsAny(line, ": task", "fail", "Unable to"): // its notices are errors too
		l.noteProblem(rankDied, whole, nil)
	case contains(line, "libfabric:") && contains(line, "<warn>") && contains(line, ":cq:"): // on a transfer
		l.noteProblem(otherWarning, &record{text: bytes.TrimSpace(after(line, "<warn>"))}, nil)
	case containsAny(line, hints...):
		l.noteProblem(exception, whole, nil)
	case mentions && (l.readVersion(line) && versionLine.Match(line) || torchLine.Match(line) || contains(line, testsBanner)):
		l.noteSign()
	}
	if l.died && len(quoted) > 0 {
		r := record{text: quoted, quoted: true}
		r.trim(false, mayBeCut)
		l.readWarning(&r)
	}
}

func (l *Log) readVersion(text []byte) bool {
	version := after(text, "NCCL version ")
	version = version[:len(version)-len(bytes.TrimLeft(version, "0123456789."))]
	whole := bytes.Count(version, []byte(".")) >= 2
	if whole && l.version == "" {
		l.version = clip(bytes.TrimRight(version, "."))
	}
	return whole
}

func (l *Log) readLibrary(complaint []byte) {
	switch {
	case containsAny(complaint, "does not support the kernel ABI", "no userspace device-specific driver", "couldn't open config directory"):
		l.wrongProvider.note(l.at, complaint)
	// Images often lack the providers of hardware that no cluster has, and that is harmless.
	case contains(complaint, "couldn't load driver") && containsAny(complaint, "mlx5", "bnxt_re", "libefa", "ionic", "erdma"):
		l.unloadedProvider.note(l.at, complaint)
	case contains(complaint, "RLIMIT_MEMLOCK is"):
		l.lowMemlock.note(l.at, complaint)
	}
}
