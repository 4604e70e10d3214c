package tree

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// A waitCounter counts how often its user turns from writing to reading, which costs a round trip.
type waitCounter struct {
	Stream
	wrote bool
	waits *int
}

func (c *waitCounter) Write(p []byte) (int, error) {
	c.wrote = true
	return c.Stream.Write(p)
}

func (c *waitCounter) Next(limit int) ([]byte, error) {
	if c.wrote {
		*c.waits++
	}
	c.wrote = false
	return c.Stream.Next(limit)
}

func TestASecondRunWaitsOnlyAFewTimes(t *testing.T) {
	src, dst := filepath.Join(t.TempDir(), "tree"), t.TempDir()
	for i := range 100 {
		write(t, fmt.Sprintf("%s/%d/%d/f", src, i%10, i), []byte("same"))
	}
	mustCopy(t, src, dst)
	for _, c := range []struct {
		r           run
		least, most int
	}{
		{run{from: src, to: dst}, 3, 3}, // the rules, the top folder, and the survey
		{run{from: src + "/*", to: dst + "/tree"}, 2, 2},
		{run{from: src, to: dst, firstRelease: true}, 200, 300},
	} {
		expect.OK(t, c.r.copy(t))
		if got := c.r.receiver; c.r.waits < c.least || c.r.waits > c.most || got.Moved != 0 || got.Reused != 400 {
			t.Errorf("%s: %d waits, and %+v", c.r.from, c.r.waits, got)
		}
	}
}

func TestASurveyMissesNoChange(t *testing.T) {
	src, dst := filepath.Join(t.TempDir(), "tree"), t.TempDir()
	for i := range surveyEntries + 300 { // a survey ends inside this folder
		write(t, fmt.Sprint(src, "/a/wide/", i), nil)
	}
	for _, name := range []string{"a/f", "b/same", "b/c/forged", "b/gone/d/f", "locked/f"} {
		write(t, filepath.Join(src, name), []byte("text"))
	}
	expect.OK(t, os.Chmod(src+"/locked", 0o555))
	mustCopy(t, src, dst)
	defer os.Chmod(src+"/locked", 0o755)      //nolint:errcheck // so that it can be removed
	defer os.Chmod(dst+"/tree/locked", 0o755) //nolint:errcheck // likewise

	forged := dst + "/tree/b/c/forged"
	info, err := os.Stat(forged)
	expect.OK(t, err)
	write(t, forged, []byte("TEXT"))
	expect.OK(t, os.Chtimes(forged, info.ModTime(), info.ModTime()))
	expect.OK(t, os.RemoveAll(dst+"/tree/b/gone"))
	write(t, src+"/b/c/new/f", []byte("text"))
	if got := mustCopy(t, src, dst); got.Moved != 12 || got.Reused != 12 {
		t.Errorf("moved %d bytes and reused %d, want 12 of each", got.Moved, got.Reused)
	}
	wantSame(t, describe(t, dst+"/tree"), describe(t, src))
}
