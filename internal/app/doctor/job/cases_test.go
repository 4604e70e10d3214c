package job

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// Each file in testdata/*.txtar is a case. These lines in it are not part of the input:
//
//	= want SEVERITY CODE [FILE:]LINE
//	= says REGEXP, = never REGEXP
//	= error REGEXP
//	= file NAME        the lines below are another file
//
// The findings above info must be exactly those wanted, in order, so a case with
// no want is a healthy job. In logs, "a> " and "a! " stand for the start of an INFO
// and a WARN record on host a, and "a2> " for one of its process 2. <CR> is that byte.
type testCase struct {
	name              string
	files             []testFile
	want, says, never []string
	wantError         string
}

type testFile struct{ name, text string }

var shortHead = regexp.MustCompile(`(?m)^([a-d])(\d?)([>!]) `)

func longHeads(text string) string {
	return shortHead.ReplaceAllStringFunc(text, func(short string) string {
		m := shortHead.FindStringSubmatch(short)
		level := map[string]string{">": "NCCL INFO ", "!": "transport/net_ib.cc:123 NCCL WARN "}[m[3]]
		return fmt.Sprintf("node-%s:10%s:77 [0%[2]s] %s", m[1], m[2], level)
	})
}

func readCases(t testing.TB, pattern string) (cases []testCase) {
	archives, _ := filepath.Glob("testdata/" + pattern + ".txtar")
	for _, name := range archives {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range txtar.Parse(data).Files {
			c := testCase{name: file.Name, files: []testFile{{name: "f"}}}
			for line := range strings.Lines(longHeads(string(file.Data))) {
				directive, isDirective := strings.CutPrefix(line, "= ")
				switch verb, rest, _ := strings.Cut(strings.TrimSpace(directive), " "); {
				case !isDirective:
					c.files[len(c.files)-1].text += strings.ReplaceAll(line, "<CR>", "\r")
				case verb == "want":
					c.want = append(c.want, rest)
				case verb == "says":
					c.says = append(c.says, rest)
				case verb == "never":
					c.never = append(c.never, rest)
				case verb == "error":
					c.wantError = rest
				case verb == "file":
					c.files = append(c.files, testFile{name: rest})
				default:
					t.Fatalf("%s: cannot read %q", file.Name, line)
				}
			}
			cases = append(cases, c)
		}
	}
	return cases
}

// examineFiles gives findings whose files have no folder.
func examineFiles(t testing.TB, files ...testFile) ([]finding.Finding, error) {
	dir := t.TempDir() + string(filepath.Separator)
	var names []string
	for _, file := range files {
		names = append(names, dir+file.name)
		if err := os.WriteFile(dir+file.name, []byte(file.text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	found, err := Examine(t.Context(), names, nil)
	for i, f := range found {
		found[i].File, found[i].Subject = strings.TrimPrefix(f.File, dir), strings.ReplaceAll(f.Subject, dir, "")
	}
	return found, err
}

func headlines(found []finding.Finding) (lines []string) {
	for _, f := range found {
		if f.Severity != finding.Info {
			lines = append(lines, strings.Replace(fmt.Sprintf("%s %s %s:%d", f.Severity, f.Code, f.File, f.Line), " f:", " ", 1))
		}
	}
	return lines
}

func (c testCase) check(t *testing.T, found []finding.Finding) {
	t.Helper()
	var text string
	for _, f := range found {
		text += fmt.Sprintf("%s %s: %s\n%s\n%s\n", f.Severity, f.Code, f.Subject, f.Evidence, f.Fix)
		if f.Severity.IsFault() && f.Code != "not-checked" && (f.Evidence == "" || f.Fix == "") {
			t.Errorf("%s lacks evidence or a fix", f.Code)
		}
		if strings.Contains(f.Fix, "\n$ reboot") {
			t.Errorf("%s has a step that a file wrote: %q", f.Code, f.Fix)
		}
	}
	if got := headlines(found); !slices.Equal(got, c.want) {
		t.Errorf("got %q, want %q", got, c.want)
	}
	for i, pattern := range slices.Concat(c.says, c.never, []string{`%!|_unknown_`}) {
		if want := i < len(c.says); regexp.MustCompile(pattern).MatchString(text) != want {
			t.Errorf("%q should match: %v", pattern, want)
		}
	}
	t.Log("\n" + text)
}

func TestCases(t *testing.T) {
	for _, c := range readCases(t, "*") {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			found, err := examineFiles(t, c.files...)
			if (err != nil) != (c.wantError != "") || err != nil && !regexp.MustCompile(c.wantError).MatchString(err.Error()) {
				t.Fatalf("got error %v, want %q", err, c.wantError)
			}
			c.check(t, found)
		})
	}
}

// A sample is a whole file, with its verdict and the code of its first finding.
type sample struct {
	testFile
	isLog         bool
	verdict, code string
}

func readSamples(t testing.TB) (samples []sample) {
	for _, dir := range []string{"nccl", "k8s", "slurm", "field"} {
		read := func(name string) string {
			data, err := os.ReadFile(filepath.Join("testdata/samples", dir, name))
			if err != nil {
				t.Fatal(err)
			}
			return string(data)
		}
		for _, row := range slices.Collect(strings.Lines(read("expected.tsv")))[1:] {
			cells := strings.Split(row, "\t")
			samples = append(samples, sample{testFile{cells[0], read(cells[0])}, strings.HasSuffix(cells[0], ".log"), cells[1], strings.TrimSpace(cells[2])})
		}
	}
	return samples
}

func TestSamples(t *testing.T) {
	for _, s := range readSamples(t) {
		found, err := examineFiles(t, s.testFile)
		if err != nil {
			t.Fatal(err)
		}
		report := finding.NewReport(found)
		not, negated := strings.CutPrefix(s.verdict, "not-")
		if (string(report.Verdict) == not) == negated || s.code != "-" && string(found[0].Code) != s.code {
			t.Errorf("%s: got %q, want %s %s", s.name, headlines(found), s.verdict, s.code)
		}
		for _, f := range found {
			if f.File != s.name || f.Line < 1 || f.Line > strings.Count(s.text, "\n") {
				t.Errorf("%s: %s is at %v", s.name, f.Code, f.Place)
			}
		}
	}
}

func TestEveryCodeHasACaseAndARow(t *testing.T) {
	source, err := os.ReadFile("../code/job.go")
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../../../../docs/doctor-job.md")
	if err != nil {
		t.Fatal(err)
	}
	var cases string
	for _, c := range readCases(t, "*") {
		cases += strings.Join(slices.Concat(c.want, c.says), "\n") + "\n"
	}
	for _, match := range regexp.MustCompile(`Code = "(.+)"`).FindAllStringSubmatch(string(source), -1) {
		if !regexp.MustCompile(`(fail|warn|unknown|info) ` + match[1] + `[ :]`).MatchString(cases) {
			t.Errorf("no case raises %s", match[1])
		}
		if !strings.Contains(string(manual), "\n| `"+match[1]+"` |") {
			t.Errorf("docs/doctor-job.md has no row for %s", match[1])
		}
	}
}
