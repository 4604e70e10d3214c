package runs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

// MaxFileSize is over twice the longest run, with its timeline and in UTF-16.
const MaxFileSize size.Bytes = 2 * size.MiB

const howToSave = "save one with 'verbena bench --json > FILE'"

// ReadFile reads a saved run. Its text is untrusted, so escape it before printing.
func ReadFile(name string) (*Run, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(MaxFileSize)+1))
	if err != nil {
		return nil, err
	}
	run, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	run.File = name
	return run, nil
}

// parse returns errors that continue a sentence about the file.
func parse(data []byte) (*Run, error) {
	if len(data) > int(MaxFileSize) {
		return nil, fmt.Errorf("is above the limit of %v, so it is not a bench run; %s", MaxFileSize, howToSave)
	}
	// PowerShell's > writes UTF-16.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, notARun(err)
	}
	if err := checkFormat(data); err != nil {
		return nil, err
	}
	run := new(Run)
	if err = json.Unmarshal(data, run); err == nil {
		err = run.check()
	}
	if err != nil {
		return nil, notARun(err)
	}
	return run, nil
}

func notARun(reason error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](reason); ok { // its text names Go's types
		reason = fmt.Errorf("it is a JSON %s", wrong.Value)
		if key := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]; key != "" {
			reason = fmt.Errorf("%q cannot be a JSON %s", key, wrong.Value)
		}
	}
	return fmt.Errorf("is not a bench run: %.200s; %s", reason.Error(), howToSave)
}

// checkFormat looks at nothing else, since a later format may change all the rest.
func checkFormat(data []byte) error {
	var header struct {
		Format int `json:"format"`
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&header)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return fmt.Errorf("is not JSON: line %d: %w; %s", line, err, howToSave)
	}
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("is empty, as a run that fails leaves it; " + howToSave)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("is cut short; copy it again, or " + howToSave)
	case err != nil:
		return notARun(err)
	case header.Format > format:
		return fmt.Errorf("has format %d, and this release reads up to %d; upgrade verbena", header.Format, format)
	case len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0:
		return errors.New("has more after its first document; keep one run in each file, with > and not >>")
	}
	return nil
}

var opName = regexp.MustCompile(`^[\w-]{1,24}$`)

// check lets the rest of the package trust each row's headline, and plot it.
func (r *Run) check() error {
	const maxRows, maxOps, maxSize, least, most = 1024, 32, 1 << 40, 1e-15, 1e15
	rows := r.rows()
	switch {
	case len(r.Results) == 0 || r.Provider == "":
		return errors.New(`it lacks "results" or "provider"`)
	case len(rows) > maxRows:
		return fmt.Errorf("it has more than %d results", maxRows)
	case len(opsOf(rows)) > maxOps:
		return fmt.Errorf("it has more than %d operations", maxOps)
	}
	seen := make(map[measurement]bool)
	for i, row := range rows {
		switch figure := row.headline(); {
		case !opName.MatchString(row.Op) || row.Mode == 0 || row.Size < 1 || int64(row.Size) > maxSize:
			return fmt.Errorf(`result %d lacks a valid "op", "mode" or "size"`, i+1)
		case figure == nil || *figure != 0 && (*figure < least || *figure > most):
			return fmt.Errorf(`result %d lacks a valid "gbps" or "p50_us"`, i+1)
		case seen[row.measurement()]:
			return fmt.Errorf("result %d repeats an earlier one", i+1)
		}
		seen[row.measurement()] = true
	}
	return nil
}
