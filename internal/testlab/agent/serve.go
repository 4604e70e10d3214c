//go:build linux

package main

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab/control"
)

// orphanGrace is how long a process's children may keep its output open after it has exited.
const orphanGrace = 5 * time.Second

type server struct {
	processes map[int]*os.Process

	mu     sync.Mutex
	events *gob.Encoder
}

// serve obeys requests until the lab goes away.
func serve(r io.Reader, w io.Writer) error {
	s := &server{processes: map[int]*os.Process{}, events: gob.NewEncoder(w)}
	s.send(control.Event{})
	requests := gob.NewDecoder(r)
	for {
		var req control.Request
		if err := requests.Decode(&req); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		s.handle(req)
	}
}

// handle ignores failures to signal: the process has already gone, and its Exit says how.
func (s *server) handle(req control.Request) {
	process, known := s.processes[req.ID]
	switch {
	case req.Start != nil:
		s.start(req.ID, req.Start)
	case known && req.Kill:
		_ = syscall.Kill(-process.Pid, syscall.SIGKILL)
		delete(s.processes, req.ID)
	case known:
		_ = process.Signal(req.Signal)
	}
}

func (s *server) start(id int, spec *control.Start) {
	cmd := exec.Command(spec.Args[0], spec.Args[1:]...)
	cmd.Dir = spec.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=/tmp"}, spec.Env...)
	cmd.Stdin = strings.NewReader(spec.Stdin)
	cmd.Stdout = sink(func(b []byte) { s.send(control.Event{ID: id, Stdout: b}) })
	cmd.Stderr = sink(func(b []byte) { s.send(control.Event{ID: id, Stderr: b}) })
	cmd.WaitDelay = orphanGrace
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setpgid:    true,
		Credential: &syscall.Credential{Uid: spec.UID, Gid: spec.UID},
	}
	if err := cmd.Start(); err != nil {
		s.send(control.Event{ID: id, Exit: &control.Exit{Err: err.Error()}})
		return
	}
	s.processes[id] = cmd.Process
	s.send(control.Event{ID: id, PID: cmd.Process.Pid})
	go func() { s.send(control.Event{ID: id, Exit: wait(cmd)}) }()
}

func wait(cmd *exec.Cmd) *control.Exit {
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return &control.Exit{Err: err.Error()}
	}
	exit := &control.Exit{Code: cmd.ProcessState.ExitCode()}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		exit.Signal = status.Signal()
	}
	return exit
}

// send ignores failure: it means that the lab has gone, which serve is about to notice.
func (s *server) send(event control.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.events.Encode(event)
}

type sink func([]byte)

func (f sink) Write(b []byte) (int, error) {
	f(b)
	return len(b), nil
}
