package code

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, patterns ...string) (text string) {
	t.Helper()
	for _, pattern := range patterns {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(name, "_test.go") {
				text += string(data)
			}
		}
	}
	return text
}

func TestEveryCodeIsUsedAndIsOnItsCommandsPage(t *testing.T) {
	sources := map[string]string{
		"doctor.md":      read(t, "../*.go"),
		"doctor-peer.md": read(t, "../peer/*.go"),
		"doctor-job.md":  read(t, "../job/*.go", "../job/*/*.go", "../ncclenv/*.go"),
	}
	seen := make(map[string]bool)
	for _, match := range regexp.MustCompile(`(\w+) += define\("(.+)"\)`).FindAllStringSubmatch(read(t, "*.go"), -1) {
		use, text := regexp.MustCompile(`\bcode\.`+match[1]+`\b`), match[2]
		if seen[text] {
			t.Errorf("%s has two names", text)
		}
		for page, source := range sources {
			if !use.MatchString(source) {
				continue
			}
			seen[text] = true
			if !regexp.MustCompile("(?m)^\\| [^|]*`" + text + "`").MatchString(read(t, "../../../../docs/"+page)) {
				t.Errorf("docs/%s has no row for %s", page, text)
			}
		}
		if !seen[text] {
			t.Errorf("nothing finds %s", text)
		}
	}
}
