package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"path/filepath"
	"time"

	"github.com/braidlog/braid/cluster"
)

// certificates returns what gives each node its TLS: the files of "store cluster certs" or, since all
// nodes are in this process, one key that never leaves it.
func certificates(cfg config) (func(node string) (*tls.Config, error), error) {
	if cfg.certs != "" {
		return func(node string) (*tls.Config, error) {
			pair := filepath.Join(cfg.certs, node)
			return cluster.LoadTLS(filepath.Join(cfg.certs, "ca.crt"), pair+".crt", pair+".key")
		}, nil
	}
	shared, err := selfSigned()
	return func(string) (*tls.Config, error) { return shared, nil }, err
}

// selfSigned returns a configuration for 127.0.0.1 that trusts its own certificate and no other.
func selfSigned() (*tls.Config, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().AddDate(10, 0, 0)}
	template.Subject.CommonName = "chat"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(signed)
	if err != nil {
		return nil, err
	}
	c := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}, RootCAs: x509.NewCertPool(),
	}
	c.RootCAs.AddCert(certificate)
	return c, nil
}
