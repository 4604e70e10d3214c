// Package pipe moves one stream of bytes through a [channel.Channel], so that
// both ends learn whether all of it arrived.
//
// Each end first sends its version in one byte. In version 1 a second says whether
// it is the sender or the receiver, and the sender's data follows.
package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

const (
	// Purpose is for [channel.Options]. It has no version, as another would look like a wrong key.
	Purpose = "pipe"

	version = 1
)

type role byte

const (
	sender   role = 's'
	receiver role = 'r'
)

var errInterrupted = errors.New("interrupted")

// Send sends all of src, calling moved for each part, and closes ch. It succeeds
// only once the receiver has written everything. If it fails, a goroutine may be
// left in src.Read.
func Send(ctx context.Context, ch *channel.Channel, src io.Reader, moved func(int64)) error {
	Widen(src)
	return run(ctx, ch, sender, func() error { return CopyIn(ch, src, moved) }, ch.Finish)
}

// Receive is the other end of [Send]. It syncs and closes dst once the stream is
// whole, since a failed write may be reported only then. If it fails, a goroutine
// may be left in dst.Write.
func Receive(ctx context.Context, ch *channel.Channel, dst io.WriteCloser, moved func(int64)) error {
	Widen(dst)
	return run(ctx, ch, receiver, func() error { return copyOut(dst, ch, moved) }, ch.Confirm)
}

func run(ctx context.Context, ch *channel.Channel, r role, move, finish func() error) error {
	defer context.AfterFunc(ctx, func() { ch.Abort(errInterrupted) })()
	err := agree(ch, r)
	if err == nil {
		err = UnlessEnded(ch, move)
	}
	if err == nil && Signalled(ctx) {
		err = errInterrupted
	}
	if err == nil {
		err = finish()
	}
	if err != nil {
		ch.Abort(err)
		return err
	}
	ch.Close()
	return nil
}

func agree(ch *channel.Channel, ours role) error {
	if _, err := ch.Write([]byte{version, byte(ours)}); err != nil {
		return err
	}
	if err := ch.Flush(); err != nil {
		return err
	}
	var hello [2]byte
	n, err := io.ReadFull(ch, hello[:])
	switch theirs := role(hello[1]); {
	case n > 0 && hello[0] != version:
		return fmt.Errorf("the ends speak versions %d and %d of the pipe protocol; install the same Verbena on both", version, hello[0])
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case theirs != sender && theirs != receiver:
		return errors.New("the other end did not say whether it sends or receives")
	case theirs == ours:
		verb := map[role]string{sender: "send", receiver: "receive"}[ours]
		return fmt.Errorf("both ends want to %s; give --reverse to both or to neither", verb)
	}
	return nil
}

// UnlessEnded returns as soon as ch ends. Standard input and output may block for
// ever, and nothing portable interrupts them.
func UnlessEnded(ch *channel.Channel, move func() error) error {
	result := make(chan error, 1)
	go func() { result <- move() }()
	select {
	case err := <-result:
		return err
	case <-ch.Done():
		return ch.Err()
	}
}

// CopyIn sends src, and does not end the stream. It sends what it has whenever the input
// pauses, as more may be long in coming.
func CopyIn(ch *channel.Channel, src io.Reader, moved func(int64)) error {
	for {
		buf, err := ch.Buffer()
		if err != nil {
			return err
		}
		n, readErr := Gather(src, buf)
		if err := ch.Commit(n); err != nil {
			return err
		}
		if err := ch.Flush(); err != nil {
			return err
		}
		moved(int64(n))
		if readErr == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

func copyOut(dst io.WriteCloser, ch *channel.Channel, moved func(int64)) error {
	for {
		data, err := ch.Next(channel.RecordSize)
		if err == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
			return cmp.Or(syncOutput(dst), dst.Close())
		} else if err != nil {
			return err
		}
		n, err := dst.Write(data)
		moved(int64(n))
		if err != nil {
			return err
		}
	}
}

// syncOutput syncs a file or a block device. Pipes and terminals store nothing.
func syncOutput(dst io.Writer) error {
	file, ok := dst.(interface {
		Stat() (fs.FileInfo, error)
		Sync() error
	})
	if !ok {
		return nil
	}
	if info, err := file.Stat(); err != nil || info.Mode().Type()&^fs.ModeDevice != 0 {
		return nil
	}
	if err := file.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // this file system cannot
}

// Remaining returns how much is left to read in a regular file, and 0 for any other.
func Remaining(file *os.File) int64 {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	offset, _ := file.Seek(0, io.SeekCurrent)
	return max(0, info.Size()-offset)
}
