// Command peer is a scripted peer on Verbena's public API, and the twin of
// peer.c. script_test.go describes the language.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/verbena-rdma/verbena"
)

const (
	depth      = 256
	remoteSize = 20 // of a marshalled Remote, with which private data starts
)

type step struct {
	name, word         string
	at, value, compare uint64
}

type peer struct {
	steps  []step // yet to run
	memory []byte
	resume chan os.Signal

	conn   *verbena.Conn
	region *verbena.Region
	theirs verbena.Remote
}

func main() {
	log.SetFlags(0)
	timeout := flag.Duration("timeout", 0, "the PeerTimeout")
	flag.Parse()
	role, address, memoryFile := flag.Arg(0), flag.Arg(1), flag.Arg(2)

	p := &peer{steps: readSteps(), memory: must(os.ReadFile(memoryFile)), resume: make(chan os.Signal, 1)}
	signal.Notify(p.resume, syscall.SIGHUP)
	cfg := verbena.Config{
		Provider: verbena.ProviderSoft, PeerTimeout: *timeout, SendDepth: depth, RecvDepth: depth, Setup: p.setup,
	}
	if p.connect(cfg, role, address) {
		for _, s := range p.steps {
			p.run(s)
		}
		_ = p.conn.Close() // the script has already seen how it ended
	}
	check(os.WriteFile(memoryFile, p.memory, 0))
}

func readSteps() (steps []step) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var s step
		_, _ = fmt.Sscan(lines.Text(), &s.name, &s.word, &s.at, &s.value, &s.compare) // the last ones are optional
		steps = append(steps, s)
	}
	return steps
}

// setup runs the steps up to "connect" or "reject".
func (p *peer) setup(conn *verbena.Conn) error {
	p.conn = conn
	p.region = must(conn.Register(p.memory, verbena.RemoteRead|verbena.RemoteWrite|verbena.RemoteAtomic))
	for {
		s := p.steps[0]
		p.steps = p.steps[1:]
		switch s.name {
		case "connect":
			ours := must(must(conn.Remote(p.region)).MarshalBinary())
			return conn.SetPrivateData(append(ours, s.word...))
		case "reject":
			return &verbena.RejectedError{Reason: s.word}
		}
		p.run(s)
	}
}

func (p *peer) connect(cfg verbena.Config, role, address string) (connected bool) {
	var err error
	if role == "dial" {
		_, err = cfg.Dial(context.Background(), address)
	} else {
		ln := must(cfg.Listen(address))
		log.Print("listening")
		_, err = ln.Accept(context.Background())
	}
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok {
		fmt.Println("rejected", rejected.Reason)
		return false
	}
	check(err)
	greeting := p.conn.Info().PrivateData
	check(p.theirs.UnmarshalBinary(greeting))
	fmt.Printf("connected %s\n", bytes.TrimRight(greeting[remoteSize:], "\x00"))
	return true
}

var kinds = map[string]verbena.Kind{
	"recv": verbena.OpRecv, "send": verbena.OpSend, "write": verbena.OpWrite, "read": verbena.OpRead,
	"add": verbena.OpFetchAdd, "swap": verbena.OpCompareSwap,
}

func (p *peer) run(s step) {
	switch s.name {
	case "wait":
		for range must(strconv.Atoi(s.word)) {
			p.printCompletion()
		}
	case "spoil-key":
		p.theirs.Key ^= 1
	case "pause":
		stats := p.conn.Stats()
		log.Printf("paused %s retransmits=%d rnr=%d", s.word, stats.Retransmits, stats.NotReady)
		<-p.resume
	case "disconnect":
		check(p.conn.Close())
	case "linger":
		<-p.conn.Done()
		fmt.Println("ended:", cause(p.conn.Err()))
	default:
		p.post(s)
	}
}

func (p *peer) post(s step) {
	name, hasImm := strings.CutSuffix(s.name, "-imm")
	op := verbena.Op{Kind: kinds[name], HasImm: hasImm, Imm: uint32(s.value), Value: s.value, Compare: s.compare}
	if op.Kind != verbena.OpRecv && op.Kind != verbena.OpSend {
		op.Remote = p.theirs.Slice(int(s.at), int(p.theirs.Len-s.at))
	}
	if s.word != "-" {
		var slices []verbena.Slice
		for span := range strings.SplitSeq(s.word, ",") {
			var offset, length int
			must(fmt.Sscanf(span, "%d+%d", &offset, &length))
			slices = append(slices, p.region.Slice(offset, length))
		}
		op.Local, op.More = slices[0], slices[1:]
	}
	must(p.conn.Post([]verbena.Op{op}))
}

func (p *peer) printCompletion() {
	var done [1]verbena.Completion
	must(p.conn.Wait(context.Background(), done[:]))
	c, line := done[0], "done"
	switch {
	case c.Err != nil:
		line = "failed: " + cause(c.Err)
	case c.Kind == verbena.OpRecv:
		line = fmt.Sprint("received ", c.Len)
	case c.Kind == verbena.Written:
		line = fmt.Sprint("written ", c.Len)
	}
	if c.HasImm {
		line += fmt.Sprintf(" imm %#x", c.Imm)
	}
	fmt.Println(line)
}

// cause names an error as peer.c would.
func cause(err error) string {
	switch {
	case errors.Is(err, io.EOF):
		return "EOF"
	case errors.Is(err, verbena.ErrAccess):
		return "remote access error"
	case errors.Is(err, verbena.ErrTimeout):
		return "timeout"
	}
	return err.Error()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
