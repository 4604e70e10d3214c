package bench

import (
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

type countedSource struct {
	source
	closes *int
}

func (s countedSource) Close() error {
	*s.closes++
	return s.source.Close()
}

func TestEachTimedWriteMakesAndClosesItsMemory(t *testing.T) {
	const size, iters, warmUps = 1000, 5, 3
	target := make(chan []byte, 1)
	address, ended := listen(t, acceptAnd(func(f *flow) { target <- f.targetMemory.Bytes() }))
	g, err := dialGroup(t.Context(), loopback, address, Options{Ops: []Op{Register}, Size: size, Iters: iters}.plan()[0], 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	f, closes, regions := g.flows[0], 0, make(map[*verbena.Region]bool)
	register := expect.Value(hostSources(f.conn, size))(t).register
	result, err := f.timeWrites(t.Context(), 0, func() (source, error) {
		s, err := register()
		regions[s.Region()] = true
		return countedSource{s, &closes}, err
	})
	g.close(true)
	if err != nil || *result.P50 <= 0 || len(regions) != warmUps+iters || closes != len(regions) {
		t.Errorf("%d regions and %d closes gave %+v, %v", len(regions), closes, result, err)
	}
	if err := await(t, ended); err != nil {
		t.Fatal(err)
	}
	if offset, _, wrong := pattern(1).firstWrong((<-target)[:size], 0); wrong {
		t.Errorf("byte %d never reached the server", offset)
	}
}
