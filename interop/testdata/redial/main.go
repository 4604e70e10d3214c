// Redial connects to a server and waits for SIGINT, which says that the server was killed. It
// then dials again while its other connections still repeat their packets, and prints the error.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/verbena-rdma/verbena"
)

func main() {
	ctx, cfg := context.Background(), verbena.Config{Provider: verbena.ProviderSoft}
	lasting := cfg
	lasting.PeerTimeout = 15 * time.Second // longer than the dial's
	lasting.MTU = 4096                     // which keeps them on UDP
	conns := make([]*verbena.Conn, 200)
	for i := range conns {
		conn, err := lasting.Dial(ctx, os.Args[1])
		if err != nil {
			log.Fatal(err)
		}
		conns[i] = conn
	}
	killed, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	fmt.Println("connected")
	<-killed.Done()
	for _, conn := range conns {
		_ = conn.Send(ctx, nil)
		time.Sleep(3 * time.Millisecond) // so that their repeats leave no gap
	}
	conns[0].Abort()
	_ = conns[0].Close()
	_, err := cfg.Dial(ctx, os.Args[1])
	fmt.Println(err)
}
