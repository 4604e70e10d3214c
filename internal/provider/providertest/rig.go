package providertest

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// A rig makes connected ends for one test.
type rig struct {
	*testing.T
	provider provider.Provider
	listener provider.Listener
	opts     provider.Options
}

func (r rig) subtest(name string, run func(rig)) {
	r.Run(name, func(t *testing.T) { run(rig{t, r.provider, r.listener, r.opts}) })
}

func (r rig) resolve() provider.Endpoint {
	r.Helper()
	endpoint, err := r.provider.Resolve(r.Context(), r.listener.Addr(), r.opts)
	must(r.T, err)
	r.Cleanup(func() { _ = endpoint.Close() })
	return endpoint
}

func (r rig) device() provider.Device { return r.resolve().Device() }

// pair returns a dialer's end and a listener's.
func (r rig) pair() (a, b *end) {
	r.Helper()
	a = r.newEnd(r.device(), nil, nil)
	return a, r.connect(a)
}

// connect dials from a, and returns the other end.
func (r rig) connect(a *end) (b *end) {
	r.Helper()
	dialed, request := r.dial(a)
	b = r.newEnd(request.Device(), nil, nil)
	b.endpoint = request
	must(r.T, request.Establish(r.Context(), b.qp, nil))
	must(r.T, <-dialed)
	return b
}

// dial starts a dial from a, and returns its request as the listener sees it.
func (r rig) dial(a *end) (dialed <-chan error, request provider.Endpoint) {
	r.Helper()
	a.endpoint = r.resolve()
	result := make(chan error, 1)
	go func() { result <- a.endpoint.Establish(r.Context(), a.qp, nil) }()
	giveUp := time.AfterFunc(patience, func() { _ = r.listener.Close() })
	defer giveUp.Stop()
	request, err := r.listener.Next()
	if err != nil {
		r.Fatalf("no request came (%v), and the dial gave: %v", err, <-result)
	}
	r.Cleanup(func() { _ = request.Close() })
	return result, request
}
