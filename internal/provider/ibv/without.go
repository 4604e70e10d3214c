//go:build !linux || !(amd64 || arm64) || noverbs

package ibv

import (
	"context"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"github.com/verbena-rdma/verbena/internal/provider"
)

var errLeftOut = fmt.Errorf("%w: this build has no verbs provider, which needs Linux on amd64 or arm64 "+
	"and no noverbs build tag", provider.ErrUnsupported)

// Resolve implements [provider.Provider].
func (Provider) Resolve(context.Context, netip.AddrPort, provider.Options) (provider.Endpoint, error) {
	return nil, errLeftOut
}

// Listen implements [provider.Provider].
func (Provider) Listen(netip.AddrPort, provider.Options) (provider.Listener, error) {
	return nil, errLeftOut
}

// ActiveDevices returns why this build has none.
func (Provider) ActiveDevices() ([]provider.Device, error) { return nil, errLeftOut }

func nameServing(netip.Addr) (string, error) { return "", errLeftOut }

func checkUsable(string) error { return errLeftOut }

func systemFolder(dir string) fs.FS { return os.DirFS(dir) }
