package serve

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// A viaClient spells out version 1 of the orders of 'bench --via'.
type viaClient struct {
	*testing.T
	*bulk.Peer
	engine *bulk.Engine
}

func (s *testServer) dialVia(conns int) viaClient {
	engine := expect.Value(bulk.New(bulk.Config{ConnsPerLink: conns, RDMA: verbena.Config{Wire: verbena.WireDirect}}))(s.t)
	s.t.Cleanup(func() { _ = engine.Close() })
	return viaClient{s.t, expect.Value(engine.Dial(s.t.Context(), s.Addr().String()))(s.t), engine}
}

func (c viaClient) order(order, want string) []byte {
	c.Helper()
	expect.OK(c, c.Notify(c.Context(), []byte(order)))
	answer := expect.Value(c.NextNotice(expect.Within(c, patience)))(c)
	if !strings.Contains(string(answer), want) {
		c.Fatalf("the answer to %s is %s, and lacks %s", order, answer, want)
	}
	return answer
}

func (c viaClient) borrow(order string) (remote bulk.Remote) {
	var lent struct {
		Remote []byte `json:"remote"`
	}
	text := c.order(order, `"refusal":""`)
	expect.OK(c, json.Unmarshal(text, &lent))
	expect.OK(c, remote.UnmarshalBinary(lent.Remote))
	return remote
}

func (c viaClient) pieces(data []byte, remote bulk.Remote) []bulk.Piece {
	return []bulk.Piece{{Local: expect.Value(c.engine.Register(data, verbena.LocalOnly))(c).Slice(0, len(data)), Remote: remote}}
}

func TestViaV1(t *testing.T) {
	s := startServer(t, DefaultLimits)
	c := s.dialVia(1)
	data := make([]byte, 24)
	pieces := c.pieces(data, c.borrow(`{"bench":1,"do":"lend","size":12,"count":2}`))
	c.order(`{"bench":1,"do":"fill","size":12,"count":2,"seed":5,"first":0}`, `"refusal":""`)
	expect.OK(t, c.Read(t.Context(), pieces, nil))
	if want := "\x5a\xc3\x89\xa3\x0c\x3b\x03\x63\x6f\x3f\xd4\x01" + "\xf8\x36\x97\x93\x4d\x31\x97\xc0\x0d\xb3\xe1\x02"; string(data) != want {
		t.Errorf("read %x, want %x", data, want)
	}
	data[12+9] = 0
	expect.OK(t, c.Write(t.Context(), pieces, nil))
	c.order(`{"bench":1,"do":"check","size":12,"count":2,"seed":5,"first":0}`, `"findings":{"Checked":2,"Message":1,"Offset":9,"Got":0,"Want":179}`)
}

func TestViaRefusesBadOrders(t *testing.T) {
	s := startServer(t, DefaultLimits)
	for order, want := range map[string]string{
		`{"bench":2}`: "one release",
		`{"bench":1,"do":"lend","size":8,"count":1}`:   "cannot",
		`{"bench":1,"do":"fill","size":8,"count":2}`:   "outside",
		`{"bench":1,"do":"check","size":-8,"count":1}`: "no sense",
	} {
		c := s.dialVia(1)
		c.borrow(`{"bench":1,"do":"lend","size":8,"count":1}`)
		c.order(order, want)
	}
}

func TestViaKeepsToTheLimits(t *testing.T) {
	s := startServer(t, Limits{Connections: 3, Size: 4 * size.MiB, Memory: 6 * size.MiB})
	const lend = `{"bench":1,"do":"lend","size":1048576,"count":4}`
	first := s.dialVia(1)
	remote := first.borrow(lend)
	s.dialVia(1).order(lend, "--max-memory")

	second := s.dialVia(4)
	expect.Eventually(t, "a connection is refused", func() bool {
		err := second.Links()[0].Err
		return err != nil && strings.Contains(err.Error(), "--max-connections")
	})

	// Memory that the ledger has got back must not live on in another client's connection.
	pieces := second.pieces(make([]byte, 8), remote)
	expect.OK(t, second.Read(t.Context(), pieces, nil))
	expect.OK(t, first.Close())
	expect.Eventually(t, "the memory is back", func() bool {
		s.ledger.mu.Lock()
		defer s.ledger.mu.Unlock()
		return s.ledger.memory < 4*size.MiB
	})
	second.borrow(lend)
	expect.Err(t, second.Read(t.Context(), pieces, nil), verbena.ErrAccess)
}
