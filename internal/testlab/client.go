package testlab

import (
	"encoding/gob"
	"fmt"
	"io"
	"sync"

	"github.com/verbena-rdma/verbena/internal/testlab/control"
)

// A client is the lab's end of the channel to one machine's agent.
type client struct {
	name    string
	workDir string

	sendMu   sync.Mutex
	requests *gob.Encoder

	mu      sync.Mutex
	running map[int]*Process
	lastID  int
	lost    error
}

// newClient waits until the agent is ready.
func newClient(name string, r io.Reader, w io.Writer) (*client, error) {
	events := gob.NewDecoder(r)
	if err := events.Decode(new(control.Event)); err != nil {
		return nil, fmt.Errorf("%s did not start: %w", name, err)
	}
	c := &client{name: name, requests: gob.NewEncoder(w), running: map[int]*Process{}}
	go c.receive(events)
	return c, nil
}

func (c *client) receive(events *gob.Decoder) {
	for {
		var event control.Event
		if err := events.Decode(&event); err != nil {
			c.abandon(fmt.Errorf("the machine has stopped: %w", err))
			return
		}
		c.mu.Lock()
		p := c.running[event.ID]
		if event.Exit != nil {
			delete(c.running, event.ID)
		}
		c.mu.Unlock()
		if p != nil {
			p.record(event)
		}
	}
}

func (c *client) abandon(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost = cause
	for _, p := range c.running {
		p.fail(cause)
	}
	clear(c.running)
}

// send ignores failure: receive sees the same broken channel, and tells every process.
func (c *client) send(req control.Request) {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	_ = c.requests.Encode(req)
}

func (c *client) start(cmd Command) (*Process, error) {
	if err := requireProgram(cmd.args[0]); err != nil {
		return nil, err
	}
	p, err := c.register(cmd)
	if err != nil {
		return nil, err
	}
	c.send(control.Request{ID: p.id, Start: &control.Start{
		Args: cmd.args, Env: cmd.env, Dir: c.workDir, Stdin: cmd.stdin, UID: cmd.uid,
	}})
	return p, p.await(func() bool { return p.pid != 0 })
}

func (c *client) register(cmd Command) (*Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost != nil {
		return nil, fmt.Errorf("%s: %w", c.name, c.lost)
	}
	c.lastID++
	p := newProcess(c, c.lastID, cmd)
	c.running[p.id] = p
	return p, nil
}

// mustRun returns the command's standard output, or an error unless it exits with status 0.
func (c *client) mustRun(cmd Command) (string, error) {
	p, err := c.start(cmd)
	if err != nil {
		return "", err
	}
	defer p.Kill()
	result, err := p.wait()
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%v: %v", p, result)
	}
	return result.Stdout, err
}

func (c *client) shell(script string) error {
	_, err := c.mustRun(Shell(script))
	return err
}

// shellUntil repeats a shell condition until it holds.
func (c *client) shellUntil(condition string) error {
	return c.shell("until " + condition + "; do sleep 0.02; done")
}
