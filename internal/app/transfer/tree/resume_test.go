package tree

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// halfCopied returns a folder photos, and a new folder into which a copy of it has failed.
func halfCopied(t *testing.T, suffix string, fault func(file string, ch *channel.Channel)) (photos, backup string) {
	photos, backup = t.TempDir()+"/photos", t.TempDir()+"/backup"
	file := photos + "/sub/large"
	write(t, file, noise(8<<20))
	expect.OK(t, os.Chtimes(file, time.Time{}, time.Unix(1e9, 0)))
	r := run{from: photos + suffix, to: backup, after: 6 << 20, midway: func(ch *channel.Channel) { fault(file, ch) }}
	if r.copy(t) == nil {
		t.Fatal("the copy succeeded")
	}
	return photos, backup
}

func cut(_ string, ch *channel.Channel) { ch.Close() }

func TestACopyToANewFolderResumesThere(t *testing.T) {
	for name, fault := range map[string]func(string, *channel.Channel){
		"cut":     cut,
		"changed": func(file string, _ *channel.Channel) { overwrite(t, file, 7<<20) },
	} {
		for _, suffix := range []string{"", "/."} {
			photos, backup := halfCopied(t, suffix, fault)
			if reused := mustCopy(t, photos+suffix, backup).Reused; reused < 1<<20 {
				t.Errorf("%s: only %d bytes were reused", name, reused)
			}
			wantSame(t, describe(t, backup), describe(t, photos))
			if got, want := describe(t, filepath.Dir(backup))["backup"], describe(t, filepath.Dir(photos))["photos"]; got != want {
				t.Errorf("%s: the folder is %s, want %s", name, got, want)
			}
		}
	}
}

func TestOnlyTheUnfinishedSourceTakesItsFoldersPlace(t *testing.T) {
	photos, backup := halfCopied(t, "", cut)
	mustCopy(t, photos+"/sub", backup+"/")
	mustCopy(t, photos, backup)
	wantSame(t, describe(t, backup), describe(t, photos))

	mustCopy(t, photos, backup) // it is now a folder like any other
	wantSame(t, describe(t, backup+"/photos"), describe(t, photos))
}
