package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

// With --via, the messages are transfers of package bulk. The ends take turns with notices that
// hold JSON: an order, and its answer.
const viaVersion = 1

type viaOrder struct {
	Version int    `json:"bench"`
	Do      string `json:"do"` // "lend" memory, which comes first; or "fill" or "check" messages in it
	// Count messages of Size bytes lie end to end, from the start of the memory.
	Size  int64 `json:"size"`
	Count int64 `json:"count"`
	// They are those of the pattern Seed, from the number First.
	Seed  uint64 `json:"seed"`
	First uint64 `json:"first"`
}

type viaAnswer struct {
	Refusal  string   `json:"refusal"`
	Remote   []byte   `json:"remote"`
	Findings findings `json:"findings"`
}

// fill gives the order's messages their contents.
func (o viaOrder) fill(memory []byte) {
	for i := range o.Count {
		pattern(o.Seed).fill(memory[i*o.Size:][:o.Size], o.First+uint64(i))
	}
}

func (o viaOrder) check(memory []byte) findings {
	f := findings{Checked: o.First}
	for i := range o.Count {
		f.checkMessage(memory[i*o.Size:][:o.Size], pattern(o.Seed))
	}
	return f
}

func notify(ctx context.Context, peer *bulk.Peer, document any) error {
	text, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return peer.Notify(ctx, text)
}

func nextNotice(ctx context.Context, peer *bulk.Peer, document any) error {
	text, err := peer.NextNotice(ctx)
	if err == nil && json.Unmarshal(text, document) != nil {
		return fmt.Errorf("%w: its notice is not one of bench's", errProtocol)
	}
	return err
}

// ServeVia serves a client of --via until it leaves or is refused, and then closes the peer. It calls
// reserve with the memory that it needs, before it allocates any.
func ServeVia(ctx context.Context, engine *bulk.Engine, peer *bulk.Peer, reserve func(bytes int64) error) error {
	s := viaServer{engine: engine, reserve: reserve}
	defer func() {
		if _ = peer.Close(); s.memory != nil {
			_ = s.memory.Close()
		}
	}()
	var mismatch error
	for {
		var order viaOrder
		if err := nextNotice(ctx, peer, &order); errors.Is(err, io.EOF) {
			return mismatch
		} else if err != nil {
			return err
		}
		answer, err := s.obey(order)
		if err != nil {
			answer.Refusal = reasonOf(err)
			_ = notify(ctx, peer, answer)
			return err
		}
		if mismatch == nil {
			mismatch = answer.Findings.mismatch("server")
		}
		_ = notify(ctx, peer, answer) // if the peer has ended, the next turn says how
	}
}

// reasonOf avoids a RejectedError's own text, which is worded for a dial.
func reasonOf(err error) string {
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok {
		return rejected.Reason
	}
	return err.Error()
}

type viaServer struct {
	engine  *bulk.Engine
	reserve func(bytes int64) error
	memory  *bulk.Region
}

func (s *viaServer) obey(o viaOrder) (answer viaAnswer, err error) {
	switch {
	case o.Version != viaVersion:
		return answer, fmt.Errorf("this is 'verbena serve', which takes version %d of the orders of 'bench --via'; "+
			"run one release of verbena at both ends", viaVersion)
	case o.Size < 1 || o.Size > maxSize || o.Count < 1 || o.Count > maxDepth:
		return answer, fmt.Errorf("%d messages of %d bytes make no sense", o.Count, o.Size)
	case o.Do == "lend" && s.memory == nil:
		return s.lend(o.Size * o.Count)
	case s.memory == nil || o.Size*o.Count > int64(s.memory.Len()):
		return answer, errors.New("those messages lie outside the memory that was lent")
	case o.Do == "fill":
		o.fill(s.memory.Bytes())
	case o.Do == "check":
		answer.Findings = o.check(s.memory.Bytes())
	default:
		return answer, fmt.Errorf("the server cannot %.20q now", o.Do)
	}
	return answer, nil
}

func (s *viaServer) lend(size int64) (answer viaAnswer, err error) {
	if err = s.reserve(size); err != nil {
		return answer, err
	}
	if s.memory, err = s.engine.Alloc(int(size), verbena.RemoteRead|verbena.RemoteWrite); err != nil {
		return answer, err
	}
	answer.Remote, err = s.memory.Remote().MarshalBinary()
	return answer, err
}
