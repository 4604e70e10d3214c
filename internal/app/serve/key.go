package serve

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/verbena-rdma/verbena"
)

// admitsClient leaves the choice to the key, if there is one. Metrics have no key, and so keep the gate.
func (s *Server) admitsClient(addr netip.Addr) error {
	if s.key != nil {
		return nil
	}
	return s.admits(addr)
}

// listenWithKey takes everything inside TLS. A second, plain listener has the same number, because
// mesh and doctor peer are there to test the fabric. It admits only the probes that those order.
func (s *Server) listenWithKey(address string) (err error) {
	s.doctor.OnlySessions = true
	keyed, plain := s.cfg, s.cfg
	keyed.Key, keyed.Device, keyed.Wire, keyed.Tap = s.key, "", verbena.WireIWARP, nil
	keyed.PartitionKey, keyed.ServiceLevel = 0, 0
	if keyed.Provider == verbena.ProviderVerbs {
		keyed.Provider = verbena.ProviderAuto
	}
	plain.ListenTCP = true
	for tries := 1; ; tries++ {
		if s.listener, err = keyed.Listen(address); err != nil {
			return err
		}
		if s.probes, err = plain.Listen(s.Addr().String()); err == nil || !strings.HasSuffix(address, ":0") || tries == triesForAnyPort {
			break
		}
		_ = s.listener.Close()
	}
	if err != nil && plain.Provider != verbena.ProviderVerbs && plain.Device == "" { // an iWARP device needs the same TCP port
		onDevices := err
		plain.Provider = verbena.ProviderSoft
		if s.probes, err = plain.Listen(s.Addr().String()); err == nil {
			s.cfg.Warn(fmt.Sprintf("'verbena doctor peer' can test only the soft provider here: %v", onDevices))
		}
	}
	if err == nil {
		s.takeProbesOn(s.probes)
	} else {
		s.mesh.Addr = netip.AddrPortFrom(s.Addr().Addr(), 0)
		s.cfg.Warn(fmt.Sprintf("'verbena doctor peer' cannot make its round trips to this server: %v", err))
	}
	if err = s.listenTCP(); err != nil {
		if _ = s.listener.Close(); s.probes != nil {
			_ = s.probes.Close()
		}
	}
	return err
}
