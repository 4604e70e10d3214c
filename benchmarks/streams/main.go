// Streams does the same work over package stream or over TCP, between two processes, and prints JSON.
//
//	streams -listen 127.0.0.1:9000 -over stream -work http
//	streams -dial 127.0.0.1:9000 -over stream -work http
//
// The client does one thing at a time. Its work is one of these:
//
//	writes       1 MiB writes on one connection, counted once the server has read them
//	http         GET requests for a short text on one connection, with net/http at both ends
//	connections  connect, exchange one byte each way, and close
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/stream"
)

const warmUp = 100 * time.Millisecond

var (
	listen   = flag.String("listen", "", "serve at this `address`")
	dial     = flag.String("dial", "", "measure against the server at this `address`")
	over     = flag.String("over", "stream", "stream, tcp or tls")
	workName = flag.String("work", "writes", "writes, http or connections")
	duration = flag.Duration("duration", time.Second, "how long to measure")

	config    = stream.Config{RDMA: verbena.Config{Provider: verbena.ProviderSoft}}
	tlsConfig = secure.ForKey(make([]byte, secure.KeySize))
	wire      verbena.Wire // of the latest stream
)

func main() {
	flag.Parse()
	w, known := works[*workName]
	if !known || !slices.Contains([]string{"stream", "tcp", "tls"}, *over) {
		log.Fatal("unknown -work or -over")
	}
	if *listen != "" {
		ln := must(newListener())
		fmt.Println("listening on", ln.Addr())
		w.serve(ln)
		return
	}
	figures := w.measure()
	check(json.NewEncoder(os.Stdout).Encode(struct {
		output.Figures
		Wire verbena.Wire `json:"wire,omitempty"`
	}{figures, wire}))
}

func newListener() (net.Listener, error) {
	switch *over {
	case "tcp":
		return net.Listen("tcp", *listen)
	case "tls":
		return tls.Listen("tcp", *listen, tlsConfig)
	}
	return config.Listen(*listen)
}

func connect() (net.Conn, error) {
	switch *over {
	case "tcp":
		return net.Dial("tcp", *dial)
	case "tls":
		return tls.Dial("tcp", *dial, tlsConfig)
	}
	c, err := config.Dial(context.Background(), *dial)
	if err == nil {
		wire = c.(*stream.Conn).Info().Wire
	}
	return c, err
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
