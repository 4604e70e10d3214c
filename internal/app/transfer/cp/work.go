package cp

import (
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

// work is one end's half of a copy. It is checked before anything connects.
type work interface {
	// placeProbe and checkProbe find a copy into itself. Each end checks the other's.
	placeProbe() (probe *tree.Probe, remove func())
	checkProbe(*tree.Probe) error
	// do is told whether the other end knows tree's extensions.
	do(ch *channel.Channel, extended bool, tally *tree.Tally) error
}

type sender struct{ tree.Sources }

func sending(sources tree.Sources) (work, error) { return sender{sources}, sources.Check() }

func (sender) placeProbe() (*tree.Probe, func())    { return nil, func() {} }
func (s sender) checkProbe(probe *tree.Probe) error { return s.CheckApart(probe) }

func (s sender) do(ch *channel.Channel, extended bool, tally *tree.Tally) error {
	s.Extended = extended
	return tree.Send(ch, s.Sources, tally)
}

type receiver struct{ tree.Destination }

func receiving(dest tree.Destination) (work, error) { return receiver{dest}, dest.Check() }

func (r receiver) placeProbe() (*tree.Probe, func()) { return r.PlaceProbe() }
func (receiver) checkProbe(*tree.Probe) error        { return nil }

func (r receiver) do(ch *channel.Channel, _ bool, tally *tree.Tally) error {
	return tree.Receive(ch, r.Destination, tally)
}
