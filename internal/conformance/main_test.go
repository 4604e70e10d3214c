package conformance

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

var (
	listenFlag   = flag.String("listen", "", "be the listener, at this `address`")
	peerFlag     = flag.String("peer", "", "be the dialer, to the listener at this `address`")
	providerFlag = flag.String("provider", "auto", "auto, soft or verbs")
	deviceFlag   = flag.String("device", "", "the RDMA device, as DEV[:PORT]")
	wireFlag     = flag.String("wire", "auto", "the soft provider's wire form: auto, iwarp, roce or direct")
	keyFlag      = flag.String("key-file", "", "encrypt with the key in this `file`")
	briefFlag    = flag.Duration("brief", 5*time.Second, "the PeerTimeout of the cases that wait for it to pass")
)

// These only bound a failure, so they leave room for an emulated machine.
const (
	peerTimeout = time.Minute
	caseTimeout = 3 * time.Minute
)

const readyPrefix = "listening on "

// An end is the settings of one end of a run.
type end struct {
	cfg   verbena.Config
	brief time.Duration
	cases []testCase
}

func TestConformance(t *testing.T) {
	e := end{brief: *briefFlag, cases: cases, cfg: verbena.Config{
		Provider: verbena.Provider(*providerFlag), Device: *deviceFlag, Wire: verbena.Wire(*wireFlag),
		PeerTimeout: peerTimeout,
	}}
	if *keyFlag != "" {
		e.cfg.Key = expect.Value(verbena.ReadKeyFile(*keyFlag))(t)
	}
	switch {
	case *listenFlag != "" && *peerFlag != "":
		t.Fatal("give -listen on one machine and -peer on the other, not both")
	case *listenFlag != "":
		ln, err := e.cfg.Listen(*listenFlag)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Printf("%s%s\n", readyPrefix, ln.Addr())
		if err := e.serve(t.Context(), ln); err != nil {
			t.Fatal(err)
		}
	case *peerFlag != "":
		e.dial(t, *peerFlag)
	default:
		testOnLoopback(t)
	}
}
