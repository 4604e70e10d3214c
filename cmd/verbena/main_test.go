package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"verbena": func() {
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: noNameServer}
		main()
	}})
}

// noNameServer keeps the scripts off the network, and quick where DNS is slow.
func noNameServer(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("no name server in tests")
}

// TestScripts runs testdata/script. Its own commands are in script_test.go.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/script",
		Cmds: scriptCommands,
		Setup: func(env *testscript.Env) error {
			env.Values[processesKey{}] = processes{}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			// UDP 4791 has one owner per address. Only Linux answers on all of 127/8.
			env.Setenv("OWN_IP", fmt.Sprintf("127.77.%d.%d", rand.N(256), 1+rand.N(254)))
			return nil
		},
	})
}
