package testlab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
)

// namespaces are a network, process and mount namespace whose process 1 is an agent. The agent
// exits when its standard input closes, as it does however the test binary ends, and the
// namespaces and all in them go with it.
type namespaces struct {
	*client
	agent *exec.Cmd
	stdin io.Closer
}

func startNamespaces(name, agentPath string, args ...string) (*namespaces, error) {
	agent := exec.Command(agentPath, args...)
	agent.SysProcAttr = isolated()
	agent.Stderr = os.Stderr
	stdin, err := agent.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := agent.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := agent.Start(); err != nil {
		return nil, fmt.Errorf("make namespaces for %s: %w", name, err)
	}
	n := &namespaces{agent: agent, stdin: stdin}
	if n.client, err = newClient(name, stdout, stdin); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func (n *namespaces) close() {
	_ = n.stdin.Close()
	_ = n.agent.Wait() // it reports its own failures on standard error
}
