package tcp

import (
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// A socket reads ahead into a small buffer while it is idle, and a large one while data flows.
	idleBuffer, busyBuffer = 2 << 10, 256 << 10
	// idleTime is how long a socket waits for input before it gives the large buffer back.
	idleTime = 20 * time.Millisecond
	// pieceSize is the most in one blocking write. Each makes room, which on a slow link is the only sign of progress.
	pieceSize = 32 << 10
	// lingerTime is how long Close leaves for what Write has taken.
	lingerTime = time.Second
)

var busyBuffers = sync.Pool{New: func() any { return new([busyBuffer]byte) }}

// A portablePoller is told of events by the goroutines that read and write for its sockets.
type portablePoller struct {
	changed chan struct{} // tells Wait to look again
	timer   *time.Timer   // Wait's

	mu            sync.Mutex
	events, taken []Event
	deadline      time.Time
	closed        bool
}

func newPortablePoller() *portablePoller {
	return &portablePoller{changed: make(chan struct{}, 1), timer: time.NewTimer(0)}
}

func (p *portablePoller) change(f func()) {
	p.mu.Lock()
	f()
	p.mu.Unlock()
	signal(p.changed)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (p *portablePoller) report(e Event)          { p.change(func() { p.events = append(p.events, e) }) }
func (p *portablePoller) SetDeadline(t time.Time) { p.change(func() { p.deadline = t }) }
func (p *portablePoller) Close()                  { p.change(func() { p.closed = true }) }

func (p *portablePoller) Events() []Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events, p.taken = p.taken[:0], p.events
	return p.taken
}

func (p *portablePoller) Wait() {
	defer p.timer.Stop()
	for {
		p.mu.Lock()
		deadline, done := p.deadline, p.closed || len(p.events) > 0
		p.mu.Unlock()
		if p.timer.Stop(); done {
			return
		}
		if !deadline.IsZero() {
			p.timer.Reset(time.Until(deadline))
		}
		select {
		case <-p.changed:
		case <-p.timer.C:
			return
		}
	}
}

// A portableSocket has a goroutine for each direction, as package net can only block.
type portableSocket struct {
	conn   net.Conn
	id     int
	poller *portablePoller

	drained, filled chan struct{} // for readAhead and writeBehind

	mu      sync.Mutex
	unread  []byte
	readErr error
	// unsent is what Write has taken and writeBehind has not. With what that is still writing, it fits a busyBuffer.
	unsent          []byte
	writing         int
	writeErr        error
	full            bool
	closing, closed bool // the stream is to end, and the connection too
}

func (p *portablePoller) Adopt(conn net.Conn, id int) (Socket, error) {
	s := &portableSocket{conn: conn, id: id, poller: p, drained: make(chan struct{}, 1), filled: make(chan struct{}, 1)}
	go s.readAhead()
	go s.writeBehind()
	return s, nil
}

func (s *portableSocket) readAhead() {
	var busy *[busyBuffer]byte
	for idle := make([]byte, idleBuffer); ; {
		buf := idle
		if busy != nil {
			buf = busy[:]
			_ = s.conn.SetReadDeadline(time.Now().Add(idleTime))
		}
		n, err := s.conn.Read(buf)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			busyBuffers.Put(busy)
			busy = nil
			_ = s.conn.SetReadDeadline(time.Time{})
			continue
		}
		s.mu.Lock()
		s.unread, s.readErr = buf[:n], err
		closed := s.closed
		s.mu.Unlock()
		if closed {
			return
		}
		if s.poller.report(Event{ID: s.id, Readable: true, HungUp: err != nil}); err != nil {
			return
		}
		if n > 0 {
			<-s.drained
		}
		if n == idleBuffer && busy == nil {
			busy = busyBuffers.Get().(*[busyBuffer]byte)
		}
	}
}

// Read leaves first alone. The bytes are in memory already, so the caller's copy costs no more.
func (s *portableSocket) Read(first, second []byte) (int, error) {
	if len(first) > 0 {
		return 0, ErrNotDirect
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unread) == 0 {
		return 0, s.readErr
	}
	n := copy(second, s.unread)
	if s.unread = s.unread[n:]; len(s.unread) == 0 {
		s.unread = nil
		signal(s.drained)
	}
	return n, nil
}

func (s *portableSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeErr != nil {
		return 0, s.writeErr
	}
	if s.unsent == nil {
		s.unsent = busyBuffers.Get().(*[busyBuffer]byte)[:0]
	}
	n := min(len(p), busyBuffer-len(s.unsent)-s.writing)
	s.unsent, s.full = append(s.unsent, p[:n]...), n < len(p)
	signal(s.filled)
	return n, nil
}

func (s *portableSocket) writeBehind() {
	for ended := false; ; {
		<-s.filled
		s.mu.Lock()
		data, closing, closed := s.unsent, s.closing, s.closed
		s.unsent, s.writing = nil, len(data)
		s.mu.Unlock()
		if data != nil {
			s.writePieces(data)
			busyBuffers.Put((*[busyBuffer]byte)(data[:busyBuffer]))
		}
		if closed {
			_ = s.conn.Close()
			return
		}
		if half, ok := s.conn.(interface{ CloseWrite() error }); ok && closing && !ended {
			_, ended = half.CloseWrite(), true
		}
	}
}

// writePieces writes nothing after an error, since the stream would then have a hole.
func (s *portableSocket) writePieces(data []byte) {
	for piece := range slices.Chunk(data, pieceSize) {
		err := s.writeErr // which only this goroutine sets
		if err == nil {
			_, err = s.conn.Write(piece)
		}
		s.mu.Lock()
		s.writeErr, s.writing = err, s.writing-len(piece)
		roomy := s.full && len(s.unsent)+s.writing <= busyBuffer/2
		s.full = s.full && !roomy
		s.mu.Unlock()
		if roomy {
			s.poller.report(Event{ID: s.id, Writable: true})
		}
	}
}

func (s *portableSocket) CloseWrite() { s.set(&s.closing) }

func (s *portableSocket) Close() {
	_ = s.conn.SetWriteDeadline(time.Now().Add(lingerTime))
	s.set(&s.closed)
	signal(s.drained)
}

func (s *portableSocket) DiscardOnClose() {
	if conn, ok := s.conn.(*net.TCPConn); ok {
		_ = conn.SetLinger(0)
	}
}

func (s *portableSocket) set(flag *bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*flag = true
	signal(s.filled)
}

func (s *portableSocket) Info() Info                      { return InfoOf(s.conn) }
func (*portableSocket) SetPeerTimeout(_, _ time.Duration) {}
func (*portableSocket) SetWatched(bool) error             { return nil }
func (*portableSocket) SetQuickAcks(bool) bool            { return false }

func (s *portableSocket) SetTrafficClass(class uint8) {
	_ = control(s.conn, func(fd uintptr) { setTrafficClass(fd, isIPv6(s.conn), class) })
}
