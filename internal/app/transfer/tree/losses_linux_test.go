package tree

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheReceiverLearnsWhatWasNotKept(t *testing.T) {
	for want, change := range map[string]func(path string) error{
		"[]":                    func(string) error { return nil },
		"[owners]":              func(path string) error { return os.Chown(path, user+1, -1) },
		"[hard links]":          func(path string) error { return os.Link(path, path+"2") },
		"[extended attributes]": func(path string) error { return unix.Setxattr(path, "user.a", []byte("b"), 0) },
	} {
		t.Run(want, func(t *testing.T) {
			src := t.TempDir()
			write(t, src+"/sub/f", nil)
			if err := change(src + "/sub/f"); err != nil {
				t.Skip(err)
			}
			if got := fmt.Sprint(mustCopy(t, src, t.TempDir()).NotKept.Names()); got != want {
				t.Error("got", got)
			}
		})
	}
}
