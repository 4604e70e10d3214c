package session

import (
	"slices"
	"testing"
)

func TestBackslashesInACommandStay(t *testing.T) {
	got, err := SplitCommand(`"C:\Program Files\ssh.exe" -i C:\keys\mine`)
	if want := []string{`C:\Program Files\ssh.exe`, "-i", `C:\keys\mine`}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := SplitCommand(""); err != nil || len(got) > 0 {
		t.Errorf("got %q, %v", got, err)
	}
}
