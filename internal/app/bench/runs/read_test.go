package runs

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// The files in testdata are what users have saved. Add to them, and never change them.
func saved(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustParse(t *testing.T, text string) *Run {
	t.Helper()
	run, err := parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestEveryValueOfV1IsRead(t *testing.T) {
	files, _ := filepath.Glob("testdata/v1*.json")
	if len(files) < 6 {
		t.Fatalf("the samples are only %q", files)
	}
	for _, file := range files {
		run, err := ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		original, _ := os.ReadFile(file)
		again, _ := json.Marshal(run)
		var want, got any
		if err := errors.Join(json.Unmarshal(original, &want), json.Unmarshal(again, &got)); err != nil {
			t.Fatal(err)
		}
		wantWithin(t, file, want, got)
		if _, err := run.Page().HTML(); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

// wantWithin compares JSON values, and allows got more keys.
func wantWithin(t *testing.T, path string, want, got any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key, value := range want {
			wantWithin(t, path+"."+key, value, object[key])
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(want) {
			t.Fatalf("%s has %d items, want %d", path, len(list), len(want))
		}
		for i, value := range want {
			wantWithin(t, path+"[]", value, list[i])
		}
	default:
		if got != want {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	}
}

func TestV1StillCompares(t *testing.T) {
	c, err := Compare([]string{"testdata/v1.json", "testdata/v1-bare.json"})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, s := range append(c.Sections(), c.runs[0].explanationSection()) {
		s.Print(&text)
	}
	for _, want := range []string{"MTU 1024", "read 64 KiB 5.84 3.29 0.56", "write 8 B 86.14 131.46 1.53", "tcp 8 B 14.80 - -", "0.68 times", "server 37%"} {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestWindowsEncodingsReadTheSame(t *testing.T) {
	clean := saved(t)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{"UTF-16": utf16, "UTF-8 with a BOM": "\ufeff" + crlf} {
		if !reflect.DeepEqual(mustParse(t, text), mustParse(t, clean)) {
			t.Errorf("%s reads differently", name)
		}
	}
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	good := saved(t)
	for want, text := range map[string]string{
		"is empty":            "\r\n",
		"is cut short":        good[:len(good)/2],
		"upgrade verbena":     `{"format": 2, "results": "elsewhere"}`,
		"is not JSON: line 2": "\nconnected to 127.0.0.1",
		"is a JSON array":     "[1, 2]",
		`"format" cannot be`:  `{"format": "1"}`,
		`lacks "results"`:     `{"version": "devel", "devices": []}`,
		"not >>":              good + good,
		"limit of 2 MiB":      good + strings.Repeat(" ", int(MaxFileSize)),
		`"mtu" cannot be`:     strings.Replace(good, `4096`, `"4096"`, 1),
		`valid "gbps"`:        strings.Replace(good, `"gbps": `, `"gbps": -`, 1),
		`valid "op"`:          strings.Replace(good, `"write"`, `"<b>"`, 1),
		"2 repeats":           strings.Replace(good, `"read"`, `"write"`, 1),
	} {
		name := filepath.Join(t.TempDir(), "run.json")
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadFile(name); err == nil || !strings.HasPrefix(err.Error(), name) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestNothingInCommon(t *testing.T) {
	a, b := mustParse(t, saved(t)), mustParse(t, saved(t))
	a.File, a.Results, b.File, b.Results = "a.json", a.Results[:1], "b.json", b.Results[1:]
	if _, err := compare([]*Run{a, b}); err == nil || !strings.Contains(err.Error(), "a.json and b.json have no measurement in common") {
		t.Errorf("got %v", err)
	}
}

// Whatever is read can be shown.
func FuzzParse(f *testing.F) {
	f.Add([]byte(saved(f)))
	f.Add([]byte(`{"provider":"x","results":[{"op":"a","mode":"lat","size":1,"p50_us":0},{"op":"a","mode":"lat","size":9,"p50_us":0}]}`))
	f.Add([]byte(`{"provider":"x","results":[{"op":"a","mode":"bw","size":1,"gbps":1e15}],"explanation":{"mode":"bw","link_gbps":1}}`))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		run, err := parse(data)
		if err != nil {
			return
		}
		c, err := compare([]*Run{run, run})
		if err != nil {
			t.Fatal(err)
		}
		page := c.Page()
		page.Sections = append(page.Sections, run.Page().Sections...)
		for _, s := range page.Sections {
			s.Print(io.Discard)
		}
		if _, err := page.HTML(); err != nil {
			t.Error(err)
		}
	})
}

// Each operation gets a chart of its own.
func TestARunOfTooManyOperations(t *testing.T) {
	run := mustParse(t, saved(t))
	for i := range 100 {
		row := run.Results[0]
		row.Op = strings.Repeat("a", 1+i/10) + strings.Repeat("b", i%10)
		run.Results = append(run.Results, row)
	}
	text, _ := json.Marshal(run)
	if _, err := parse(text); err == nil || !strings.Contains(err.Error(), "more than 32 operations") {
		t.Errorf("got %v", err)
	}
}
