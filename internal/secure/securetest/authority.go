// Package securetest makes certificates for tests.
package securetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// An Authority signs certificates.
type Authority struct {
	t    testing.TB
	root tls.Certificate
}

// NewAuthority returns one that nobody trusts yet.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t}
	a.root = a.sign("authority", time.Hour, &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	return a
}

// Config returns the configuration of either end, with a certificate for 127.0.0.1 that has
// that name and expires after life. It accepts only peers with a certificate from a.
func (a *Authority) Config(name string, life time.Duration) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.root.Leaf)
	own := a.sign(name, life, &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}})
	return &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert}
}

func (a *Authority) sign(name string, life time.Duration, template *x509.Certificate) tls.Certificate {
	key := expect.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(a.t)
	template.Subject.CommonName, template.NotBefore, template.NotAfter = name, time.Now().Add(-24*time.Hour), time.Now().Add(life)
	parent, signer := a.root.Leaf, a.root.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	der := expect.Value(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))(a.t)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: expect.Value(x509.ParseCertificate(der))(a.t)}
}
