package cp

import (
	"context"
	"errors"
	"io"

	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

type request struct {
	// Paths are sources to send, or one destination. They are bytes, as JSON's strings
	// would change a name that is not UTF-8.
	Paths     [][]byte    `json:"paths"`
	Send      bool        `json:"send"`
	Recursive bool        `json:"recursive"`
	Measure   bool        `json:"measure"`
	Probe     *tree.Probe `json:"probe,omitzero"` // if the near end receives
	session.Request
}

type answer struct {
	session.Offer
	Probe *tree.Probe `json:"probe,omitzero"` // if the far end receives
}

// ServeFarEnd serves one copy to the near end, which is at in and out. It returns
// an error only if it could not tell the near end.
func ServeFarEnd(ctx context.Context, in io.Reader, out io.Writer) error {
	req := new(request)
	return session.Serve(ctx, tool, in, out, req, req.serve)
}

func (r *request) serve(far *session.FarEnd) error {
	w, err := r.work()
	if err == nil {
		err = w.checkProbe(r.Probe)
	}
	if err != nil {
		return err
	}
	offer, err := far.Listen()
	if err != nil {
		return err
	}
	probe, removeProbe := w.placeProbe()
	ch, err := far.Accept(answer{offer, probe})
	if removeProbe(); err != nil {
		return err
	}
	return suggestResuming(far.Run(ch, func() error { return w.do(ch, r.Revision > 0, new(tree.Tally)) }))
}

func (r *request) work() (work, error) {
	var paths []string
	for _, path := range r.Paths {
		paths = append(paths, string(path))
	}
	if r.Send {
		return sending(tree.Sources{Paths: tree.Expand(paths), Recursive: r.Recursive, Measure: r.Measure})
	} else if len(paths) != 1 {
		return nil, errors.New("the request must name one destination")
	}
	return receiving(tree.Destination{Path: paths[0], Recursive: r.Recursive})
}
