package examples_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// A dialogue is a process that is spoken to in lines.
type dialogue struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Scanner
}

func startDialogue(ctx context.Context, t *testing.T, program string, args ...string) dialogue {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = t.Output()
	d := dialogue{cmd, expect.Value(cmd.StdinPipe())(t), bufio.NewScanner(expect.Value(cmd.StdoutPipe())(t))}
	expect.OK(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return d
}

// hear returns nothing once the process has ended.
func (d dialogue) hear() string {
	d.out.Scan()
	return d.out.Text()
}

func (d dialogue) ask(line string) string {
	fmt.Fprintln(d.in, line)
	return d.hear()
}

// askUntilFound allows for a server that has not yet read its input.
func (d dialogue) askUntilFound(key string) string {
	for {
		if answer := d.ask(key); answer != "not found" {
			return answer
		}
	}
}

func testCache(t *testing.T, program string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	server := startDialogue(ctx, t, program, "-listen", ownLoopback()+":0")
	address := strings.TrimPrefix(server.hear(), "listening on ")
	long, short := strings.Repeat("a", 240), strings.Repeat("b", 100)
	go func(in io.Writer) {
		for changes := strings.Repeat("key "+long+"\nkey "+short+"\n", 100); ; {
			if _, err := io.WriteString(in, changes); err != nil {
				return
			}
		}
	}(server.in)

	var clients [3]dialogue
	var reading sync.WaitGroup
	for i := range clients {
		clients[i] = startDialogue(ctx, t, program, address)
		reading.Go(func() {
			for seen, reads := map[string]bool{}, 0; len(seen) < 2 || reads < 50; reads++ {
				got := clients[i].askUntilFound("key")
				if seen[got] = true; got != `"`+long+`"` && got != `"`+short+`"` {
					t.Errorf("a client read %s while the entry was changing", got)
					return
				}
			}
		})
	}
	reading.Wait()

	expect.OK(t, server.Process.Kill())
	_ = server.Wait()
	server = startDialogue(ctx, t, program, "-listen", address)
	fmt.Fprintln(server.in, "colour dark blue")
	for _, client := range clients {
		reading.Go(func() {
			if old, fresh := client.ask("key"), client.askUntilFound("colour"); old != "not found" || fresh != `"dark blue"` {
				t.Errorf("after the restart a client read %s and %s", old, fresh)
			}
		})
	}
	reading.Wait()
}
