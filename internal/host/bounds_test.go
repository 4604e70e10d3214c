package host

import (
	"errors"
	"strconv"
	"testing"
	"testing/fstest"
)

func TestFolderIsCutShort(t *testing.T) {
	files := fstest.MapFS{}
	for i := range maxEntries + 10 {
		files[strconv.Itoa(i)] = &fstest.MapFile{}
	}
	if got := len(Machine{Files: files}.root().numbers()); got != maxEntries {
		t.Errorf("read %d entries, want %d", got, maxEntries)
	}
}

func TestReadingStopsAtItsLimit(t *testing.T) {
	files := fstest.MapFS{}
	for i := range 10 {
		files[devicesPath+"/"+strconv.Itoa(i)+"/fw_ver"] = &fstest.MapFile{}
	}
	root, visited := Machine{Files: files}.root(), 0
	*root.lookupsLeft = 20
	err := eachDevice(root, func(_ string, dir folder) {
		visited++
		dir.text("fw_ver")
	})
	if !errors.Is(err, errTooManyFiles) || visited == 10 {
		t.Errorf("visited %d devices of 10, with error %v", visited, err)
	}
}
