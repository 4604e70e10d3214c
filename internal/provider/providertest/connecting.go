package providertest

import (
	"bytes"
	"errors"
	"io"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func testReject(r rig) {
	dialed, request := r.dial(r.newEnd(r.device(), nil, nil))
	reason := bytes.Repeat([]byte{0xff, 0}, provider.MaxRejectData/2) // not text
	request.Reject(reason)
	err := <-dialed
	if rejected, ok := errors.AsType[*provider.RejectedError](err); !ok || !bytes.HasPrefix(rejected.PrivateData, reason) {
		r.Errorf("the dial gave %#v, want a rejection with all its private data", err)
	}
}

func testDisconnect(r rig) {
	for _, closer := range []string{"dialer", "listener"} {
		r.subtest(closer, func(r rig) {
			leaving, staying := r.pair()
			exercise(leaving, staying)
			if closer == "listener" {
				leaving, staying = staying, leaving
			}
			staying.postRecv(1, staying.segment(0, 8))
			must(r.T, leaving.endpoint.Close())
			staying.wantOnFailure()
			if err := staying.qp.Err(); !errors.Is(err, io.EOF) {
				r.Errorf("Err is %v, want io.EOF", err)
			}
			staying.wantReceived(work.Completion{ID: 1, Status: work.Flushed})
			leaving.wantNoOnFailure()
		})
	}
}

func testByHand(r rig) {
	device := r.device()
	a, b := r.newEnd(device, nil, nil), r.newEnd(device, nil, nil)
	gid := r.listener.Addr().Addr()
	path := func(peer *end, localPSN, remotePSN uint32) provider.Path {
		return provider.Path{
			Local: gid, Remote: gid, RemoteQP: peer.qp.Number(), LocalPSN: localPSN, RemotePSN: remotePSN,
			MTU: 1024, MaxReads: 1, PeerTimeout: patience,
		}
	}
	const nearWrap, other = 1<<24 - 5, 1234
	odd := path(b, nearWrap, other)
	odd.MTU = 1000
	if a.qp.Connect(odd) == nil {
		r.Fatal("Connect took an MTU of 1000")
	}
	err := a.qp.Connect(path(b, nearWrap, other))
	if errors.Is(err, provider.ErrUnsupported) {
		r.Skip(err)
	}
	must(r.T, err)
	must(r.T, b.qp.Connect(path(a, other, nearWrap)))
	if a.qp.Connect(path(b, nearWrap, other)) == nil {
		r.Error("a queue pair was connected twice")
	}
	exercise(a, b)
	copy(a.original, a.memory())
	copy(b.original, b.memory())
	exercise(b, a)
}
