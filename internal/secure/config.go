// Package secure puts Verbena's TCP connections inside TLS 1.3, with certificates or with one
// shared key. The handshake and the ciphers are those of crypto/tls.
package secure

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// KeySize is the length of a key, in bytes.
const KeySize = 32

// A Protocol is what runs inside TLS. ALPN carries its name (RFC 7301), so that several can share a
// port, and a connection that was meant for one cannot be led to another.
type Protocol string

// IWARP is the iwarp wire.
const IWARP Protocol = "verbena-iwarp"

// ErrAuth is the cause when one end does not accept the other.
var ErrAuth = errors.New("authentication failed")

var (
	errKeysDiffer = errors.New("the two ends have different keys; copy one key file to both")
	errNotAKey    = errors.New("the peer has a certificate, and this end a key; use one or the other at both ends")
)

// keyHolder is the name in a key's certificate. It proves nothing, and only tells which error to give.
const keyHolder = "Verbena key"

// ForKey returns the configuration of either end, or nil for no key.
//
// crypto/tls has no external pre-shared keys. So both ends derive one Ed25519 key pair, present it,
// and accept no other. Any dialer sees its public half, and could try guesses against that, which
// is why a key must be random.
func ForKey(key []byte) *tls.Config {
	if key == nil {
		return nil
	}
	seed, _ := hkdf.Key(sha256.New, key, nil, "verbena-tls-ed25519-v1", ed25519.SeedSize) // it fails only for a huge length
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := new(x509.Certificate)
	template.Subject.CommonName = keyHolder
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, private) // these arguments are valid
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		// These turn off the checks of chain, name and date. TLS still checks that the peer has the private key.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			switch theirs := state.PeerCertificates[0]; {
			case public.Equal(theirs.PublicKey):
				return nil
			case theirs.Subject.CommonName == keyHolder:
				return errKeysDiffer
			}
			return errNotAKey
		},
	}
}

// Check refuses a program's configuration that could never connect.
func Check(cfg *tls.Config, listens bool) error {
	switch {
	case cfg.MaxVersion != 0 && cfg.MaxVersion < tls.VersionTLS13:
		return fmt.Errorf("TLS.MaxVersion is %s; Verbena needs TLS 1.3", tls.VersionName(cfg.MaxVersion))
	case listens && len(cfg.Certificates) == 0 && cfg.GetCertificate == nil && cfg.GetConfigForClient == nil:
		return errors.New("a listener needs a certificate; set TLS.Certificates")
	}
	return nil
}

// narrow returns a copy of cfg for one connection. It resumes no session, so that each checks its certificates.
func narrow(cfg *tls.Config, p Protocol) *tls.Config {
	cfg = cfg.Clone()
	cfg.MinVersion, cfg.NextProtos, cfg.SessionTicketsDisabled = tls.VersionTLS13, []string{string(p)}, true
	cfg.DynamicRecordSizingDisabled = true
	return cfg
}
