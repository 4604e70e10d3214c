package tree

import (
	"cmp"
	"io"
	"os"
)

// A copy of photos to a new folder backup fills that folder, but once backup exists
// the same command means backup/photos. So until it is whole, backup holds a marker
// with its source's name.

// markerName is no file's partial name, as no file's name is a slash.
var markerName = partialName("/")

func (d *folder) mark(source string) error {
	file, err := d.open(markerName, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = file.WriteString(source)
	return cmp.Or(err, file.Sync(), file.Close())
}

// unfinishedSource returns the name of the source that d is an unfinished copy of, if it is one.
func (d *folder) unfinishedSource() string {
	file, err := d.openToRead(markerName)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || !d.isOurs(info) {
		return ""
	}
	source, _ := io.ReadAll(io.LimitReader(file, maxText))
	return string(source)
}

// enterTop enters the folder for one of the sources.
func (r *receiver) enterTop(top *folder, e entry) (d *folder, err error) {
	switch {
	case r.marked != nil:
		return top.enter(e)
	case r.resumes(r.source):
		if err = top.reopen(contents, e); err == nil {
			d, err = top.enter(e)
		}
		if err == nil {
			d.final, r.marked = &e, d
		}
		return d, err
	}
	if d, err = top.enter(e); err != nil || !d.isNew || r.rename == "" {
		return d, err
	} else if err := d.mark(r.source); err != nil {
		_, _ = d.Remove(markerName), top.Remove(e.name)
		d.close()
		return nil, err
	}
	r.marked = d
	return d, nil
}

func (r *receiver) resumes(source string) bool {
	return source != "" && source == r.unfinished && r.marked == nil
}

// finishMarked commits the marked folder, after all that it holds. The marker stays if
// the user will hear of a failure, and so run the command again.
func (r *receiver) finishMarked(failed error) (err error) {
	d := r.marked
	if d == nil {
		return nil
	}
	if failed == nil && r.stream.Err() == nil && r.tally.Problems == 0 {
		err = d.at(markerName, d.Remove(markerName))
	}
	return cmp.Or(err, r.commits.addFolder(d), r.commits.drain())
}
