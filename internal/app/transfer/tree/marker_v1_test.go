package tree

import "testing"

// Users have such folders, so never change the marker's name or contents.
func TestAMarkerOfVersion1Resumes(t *testing.T) {
	photos, backup := t.TempDir()+"/photos", t.TempDir()+"/backup"
	write(t, photos+"/a", []byte("a"))
	write(t, backup+"/.verbena-1-329f85ac6e6310f8fc8148a48307002a.part", []byte("photos"))
	mustCopy(t, photos, backup)
	wantSame(t, describe(t, backup), describe(t, photos))
}
