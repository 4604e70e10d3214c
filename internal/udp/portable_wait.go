package udp

import "time"

// sendRetryDelay is how long a full socket is left alone. Windows and the BSDs do not
// tell Go's poller when a UDP socket has room again.
const sendRetryDelay = time.Millisecond

func (s *portableSocket) Wait()       { s.waitUntil(time.Time{}) }
func (s *portableSocket) WaitToSend() { s.waitUntil(time.Now().Add(sendRetryDelay)) }

// waitUntil takes a second deadline, or zero for none.
func (s *portableSocket) waitUntil(latest time.Time) {
	for len(s.filled) == 0 {
		if !s.awaitChange(latest) {
			return
		}
	}
}

// awaitChange reports false when a deadline or Close ends the wait.
func (s *portableSocket) awaitChange(latest time.Time) bool {
	s.mu.Lock()
	deadline := s.deadline
	s.mu.Unlock()
	if deadline.IsZero() || !latest.IsZero() && latest.Before(deadline) {
		deadline = latest
	}

	var expired <-chan time.Time
	if !deadline.IsZero() {
		s.timer.Reset(time.Until(deadline))
		defer s.timer.Stop()
		expired = s.timer.C
	}
	select {
	case <-s.changed:
		return true
	case <-expired:
	case <-s.closed:
	}
	return false
}

func (s *portableSocket) SetDeadline(t time.Time) {
	s.mu.Lock()
	s.deadline = t
	s.mu.Unlock()
	s.notify()
}

func (s *portableSocket) notify() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}
