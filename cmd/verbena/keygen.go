package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
)

func newKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a key, to use RDMA on a network that you do not trust",
		Long: `Write a new random key to FILE, which only you can read. Copy it to each machine,
and give it to serve, ping, bench, pipe, mesh and doctor peer with --key-file.
Whoever has it can use a server that has it, so copy it in a way that keeps it secret.`,
		Example: `  verbena keygen lab.key
  scp -p lab.key pc2:
  verbena serve --key-file lab.key        # on pc2
  verbena bench pc2 --key-file lab.key`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" || args[0] == "-" {
				return usageErrorf("name one file to write, such as lab.key")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return writeNewKey(args[0]) },
	}
}

func writeNewKey(path string) error {
	file, err := createPrivate(path)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and may be a key that is in use; remove it first, or name another file", path)
	} else if err != nil {
		return err
	}
	key := make([]byte, verbena.KeySize)
	rand.Read(key)
	_, err = fmt.Fprintf(file, "%x\n", key)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

// A keyFlag is --key-file.
type keyFlag struct{ path string }

func addKeyFlag(cmd *cobra.Command, usage string) *keyFlag {
	f := new(keyFlag)
	cmd.Flags().Var(f, "key-file", usage+"; make one with 'verbena keygen'")
	return f
}

func (*keyFlag) Type() string     { return "FILE" }
func (f *keyFlag) String() string { return f.path }

func (f *keyFlag) Set(path string) error {
	if f.path != "" {
		return errors.New("give only one key")
	}
	return (*pathFlag)(&f.path).Set(path)
}

// read returns nil if the flag was not given.
func (f *keyFlag) read() ([]byte, error) {
	if f == nil || f.path == "" {
		return nil, nil
	}
	key, err := verbena.ReadKeyFile(f.path)
	if err != nil {
		return nil, usageError{err}
	}
	return key, nil
}
