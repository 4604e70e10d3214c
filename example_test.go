package verbena_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/verbena-rdma/verbena"
)

// Both ends are in one process here. Between machines, verbena.Listen(":7174")
// and verbena.Dial(ctx, "pc2") need no Config.
func Example() {
	ctx := context.Background()
	cfg := verbena.Config{Wire: verbena.WireDirect} // leaves UDP 4791 to other programs

	ln, err := cfg.Listen("127.0.0.1:0")
	orPanic(err)
	defer ln.Close()

	client, err := cfg.Dial(ctx, ln.Addr().String())
	orPanic(err)
	defer client.Close()
	orPanic(client.Send(ctx, []byte("hello")))

	server, err := ln.Accept(ctx)
	orPanic(err)
	defer server.Close()
	buf := make([]byte, server.Info().MaxMessage)
	n, err := server.Recv(ctx, buf)
	orPanic(err)
	fmt.Printf("%s\n", buf[:n])
	// Output: hello
}

func ExampleConn_Write() {
	ctx := context.Background()
	client, server := connectedPair(verbena.Config{})
	defer client.Close()
	defer server.Close()
	buf := make([]byte, 64)

	// The server makes a region, and tells the client how to reach it.
	target, err := server.Alloc(4096, verbena.RemoteWrite)
	orPanic(err)
	remote, err := server.Remote(target)
	orPanic(err)
	offer, err := remote.MarshalBinary()
	orPanic(err)
	orPanic(server.Send(ctx, offer))

	// The client writes at offset 100. That tells the server nothing, so a message follows.
	n, err := client.Recv(ctx, buf)
	orPanic(err)
	var theirs verbena.Remote
	orPanic(theirs.UnmarshalBinary(buf[:n]))
	source, err := client.Register([]byte("hello"), verbena.LocalOnly)
	orPanic(err)
	orPanic(client.Write(ctx, source.Slice(0, 5), theirs.Slice(100, 5)))
	orPanic(client.Send(ctx, []byte("look")))

	_, err = server.Recv(ctx, buf)
	orPanic(err)
	fmt.Printf("%s\n", target.Bytes()[100:105])
	// Output: hello
}

func ExampleConn_FetchAdd() {
	client, server := connectedPair(verbena.Config{})
	defer client.Close()
	defer server.Close()

	region, err := server.Alloc(8, verbena.RemoteAtomic)
	orPanic(err)
	counter, err := server.Remote(region) // between machines, send it as in the Write example
	orPanic(err)

	for range 3 {
		old, err := client.FetchAdd(context.Background(), counter, 10)
		orPanic(err)
		fmt.Println(old)
	}
	// Output:
	// 0
	// 10
	// 20
}

// One batch writes two pieces and reads them back together.
func ExampleConn_Post() {
	client, server := connectedPair(verbena.Config{})
	defer client.Close()
	defer server.Close()

	target, err := server.Alloc(10, verbena.RemoteRead|verbena.RemoteWrite)
	orPanic(err)
	theirs, err := server.Remote(target) // between machines, send it as in the Write example
	orPanic(err)
	mem, err := client.Alloc(20, verbena.LocalOnly)
	orPanic(err)
	copy(mem.Bytes(), "worldhello")

	pending, err := client.Post([]verbena.Op{
		{Kind: verbena.OpWrite, ID: 1, Local: mem.Slice(5, 5), Remote: theirs.Slice(0, 5)},
		{Kind: verbena.OpWrite, ID: 2, Local: mem.Slice(0, 5), Remote: theirs.Slice(5, 5)},
		{Kind: verbena.OpRead, ID: 3, Local: mem.Slice(10, 10), Remote: theirs},
	})
	orPanic(err)

	// mem belongs to the connection until the completions have come.
	done := make([]verbena.Completion, 16)
	for pending > 0 {
		n, err := client.Wait(context.Background(), done)
		orPanic(err)
		for _, c := range done[:n] {
			orPanic(c.Err)
			fmt.Println(c.ID, c.Kind, c.Len)
		}
		pending -= n
	}
	fmt.Printf("%s\n", mem.Bytes()[10:])
	// Output:
	// 1 write 5
	// 2 write 5
	// 3 read 10
	// helloworld
}

// A Setup hook that posts a receive replaces the pool. Messages then land in the
// program's own memory, at any size, and arrive through Wait.
func ExampleConfig_ownReceives() {
	const size = 1 << 20
	client, server := connectedPair(verbena.Config{
		Setup: func(conn *verbena.Conn) error {
			inbox, err := conn.Alloc(size, verbena.LocalOnly)
			if err != nil {
				return err
			}
			_, err = conn.Post([]verbena.Op{{Kind: verbena.OpRecv, ID: 7, Local: inbox.Slice(0, size)}})
			return err
		},
	})
	defer client.Close()
	defer server.Close()

	message, err := client.Alloc(100_000, verbena.LocalOnly)
	orPanic(err)
	_, err = client.Post([]verbena.Op{{Kind: verbena.OpSend, Local: message.Slice(0, message.Len())}})
	orPanic(err)

	done := make([]verbena.Completion, 1)
	_, err = server.Wait(context.Background(), done)
	orPanic(err)
	orPanic(done[0].Err)
	fmt.Println("receive", done[0].ID, "got", done[0].Len, "bytes")
	// Output: receive 7 got 100000 bytes
}

func ExampleRejectedError() {
	ln, err := verbena.Config{
		Wire:  verbena.WireDirect,
		Setup: func(*verbena.Conn) error { return &verbena.RejectedError{Reason: "closed for lunch"} },
	}.Listen("127.0.0.1:0")
	orPanic(err)
	defer ln.Close()

	_, err = verbena.Config{Wire: verbena.WireDirect}.Dial(context.Background(), ln.Addr().String())
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok {
		fmt.Printf("%q\n", rejected.Reason)
	}
	// Output: "closed for lunch"
}

// One goroutine hears from every connection.
func ExampleQueue() {
	const clients = 3
	ctx := context.Background()
	var queue verbena.Queue
	ln, err := verbena.Config{
		Wire:  verbena.WireDirect,
		Queue: &queue,
		Setup: func(conn *verbena.Conn) error {
			inbox, err := conn.Alloc(64, verbena.LocalOnly)
			if err != nil {
				return err
			}
			_, err = conn.Post([]verbena.Op{{Kind: verbena.OpRecv, Local: inbox.Slice(0, 64)}})
			return err
		},
	}.Listen("127.0.0.1:0")
	orPanic(err)
	defer ln.Close()

	for i := range clients {
		client, err := verbena.Config{Wire: verbena.WireDirect}.Dial(ctx, ln.Addr().String())
		orPanic(err)
		_, err = ln.Accept(ctx) // its completions will say which connection they are for
		orPanic(err)
		orPanic(client.Send(ctx, make([]byte, 10*(i+1))))
		orPanic(client.Close())
	}

	done := make([]verbena.Completion, 16)
	for open := clients; open > 0; {
		n, err := queue.Wait(ctx, done)
		orPanic(err)
		for _, c := range done[:n] {
			switch {
			case c.Kind == verbena.Ended:
				c.Conn.Close()
				open--
			case c.Err == nil:
				fmt.Println("got", c.Len, "bytes")
			}
		}
	}
	// Unordered output:
	// got 10 bytes
	// got 20 bytes
	// got 30 bytes
}

// connectedPair connects to a listener with the given options, in this process.
func connectedPair(listening verbena.Config) (client, server *verbena.Conn) {
	listening.Wire = verbena.WireDirect
	ln, err := listening.Listen("127.0.0.1:0")
	orPanic(err)
	defer ln.Close()
	client, err = verbena.Config{Wire: verbena.WireDirect}.Dial(context.Background(), ln.Addr().String())
	orPanic(err)
	server, err = ln.Accept(context.Background())
	orPanic(err)
	return client, server
}

func orPanic(err error) {
	if err != nil {
		log.Panic(err)
	}
}
