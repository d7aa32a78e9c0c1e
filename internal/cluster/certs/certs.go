// Package certs makes a private certificate authority, and certificates for a cluster's nodes, for users who have no
// authority of their own. It never overwrites a file, and only its owner can read a key that it saves.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

const (
	lifetime = 10 * 365 * 24 * time.Hour
	// skew lets a machine whose clock is behind accept a new certificate.
	skew = time.Hour
)

// A Pair is a certificate and its key, in PEM.
type Pair struct{ Certificate, Key []byte }

// NewAuthority returns a pair that can sign others.
func NewAuthority() (Pair, error) {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Braid cluster authority"}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, nil)
}

// Issue returns a new pair, signed by the authority, that is valid on the hosts for both clients and servers.
func (authority Pair) Issue(name string, hosts ...string) (Pair, error) {
	signer, err := tls.X509KeyPair(authority.Certificate, authority.Key)
	if err != nil {
		return Pair{}, err
	}
	c := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			c.IPAddresses = append(c.IPAddresses, ip)
		} else {
			c.DNSNames = append(c.DNSNames, host)
		}
	}
	return sign(c, &signer)
}

// TLS issues a new pair for a node, and returns a configuration that presents it and trusts only the authority.
func (authority Pair) TLS(name string, hosts ...string) (*tls.Config, error) {
	node, err := authority.Issue(name, hosts...)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(node.Certificate, node.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority.Certificate)
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots, MinVersion: tls.VersionTLS13}, nil
}

// sign generates a key for a certificate, and signs the certificate. If signer is nil, it is self-signed.
func sign(c *x509.Certificate, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: c, PrivateKey: key}
	}
	c.NotBefore = time.Now().Add(-skew)
	c.NotAfter = time.Now().Add(lifetime)
	certificate, err := x509.CreateCertificate(rand.Reader, c, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}),
	}, err
}
