//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import "sync"

// A lifetime keeps a C object from being freed twice, or before a queue pair that is being
// destroyed in the background has let go of it.
type lifetime struct {
	mu      sync.Mutex
	freed   bool
	holders int
	pending func() int32
}

// end frees the object, or has the last holder do so.
func (l *lifetime) end(free func() int32) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.freed {
		return nil
	}
	if l.holders > 0 {
		l.freed, l.pending = true, free
		return nil
	}
	err := status(free)
	l.freed = err == nil
	return err
}

func (l *lifetime) hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders++
}

func (l *lifetime) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders--; l.holders == 0 && l.pending != nil {
		l.pending()
	}
}
