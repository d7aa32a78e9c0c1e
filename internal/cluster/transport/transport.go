// Package transport carries the traffic between a cluster's nodes, and from the tools that manage them. It speaks
// HTTP/1.1, under mutual TLS unless that has been switched off.
//
// A call (Method) is a POST of JSON with a JSON answer. A Stream starts as such a POST, and then takes over the
// connection. A Link is a stream that carries frames in one direction.
//
// # Invariants
//
//   - Both ends check the protocol's version on every request.
//   - A link never blocks its sender. It may drop frames, but on one connection it delivers them intact, and in order
//     unless they are urgent.
//   - An error that a handler returns keeps its kind across a call, if failure.go lists that kind.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
)

const (
	// Each request names the protocol's version in this header, which a web page cannot send to a node on
	// loopback. The answer names the same one if the node speaks it, and otherwise the node's own.
	protocolHeader = "Braid-Protocol"
	protocol       = "2"

	// maxRequestBytes bounds the JSON of a call, both ways.
	maxRequestBytes = 1 << 20
	// handshakeTimeout bounds connecting, and the wait for a request's header.
	handshakeTimeout = 5 * time.Second
)

// Security says how connections are made.
type Security struct {
	// TLS has our certificate, and in RootCAs the authority of everyone else's.
	TLS *tls.Config
	// PlainTCP has to be set if that is nil.
	PlainTCP bool
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Check refuses a configuration that would accept unauthenticated peers, unless PlainTCP asks for that.
func (s Security) Check() error {
	switch c := s.TLS; {
	case c == nil && !s.PlainTCP:
		return errs.Invalidf("nodes need a certificate and its authority for mutual TLS, unless plain TCP is asked for")
	case c == nil:
	case s.PlainTCP:
		return errs.Invalidf("both TLS and plain TCP are asked for")
	case c.RootCAs == nil:
		return errs.Invalidf("TLS.RootCAs is nil, which would trust every public authority; " +
			"set it to the cluster's own")
	case c.InsecureSkipVerify || c.GetConfigForClient != nil:
		return errs.Invalidf("TLS.InsecureSkipVerify or TLS.GetConfigForClient is set, which could let any peer in")
	case c.MaxVersion != 0 && c.MaxVersion < tls.VersionTLS13:
		return errs.Invalidf("TLS.MaxVersion rules out TLS 1.3, the only version that nodes speak")
	case len(c.Certificates) == 0 && c.GetClientCertificate == nil:
		return errs.Invalidf("TLS has no certificate to show")
	}
	return nil
}

// CheckAddr refuses a certificate that the others would not accept from a node at an address.
func (s Security) CheckAddr(addr string) error {
	c := s.TLS
	if c != nil && len(c.Certificates) == 0 && c.GetCertificate == nil { // tls.NewListener would fail each handshake
		return errs.Invalidf("TLS has a certificate for calling other nodes, but none for answering them")
	}
	if c == nil || len(c.Certificates) != 1 || len(c.Certificates[0].Certificate) == 0 || c.GetCertificate != nil {
		return nil // There is no TLS, or it is not known which certificate would be presented.
	}
	host, _, _ := net.SplitHostPort(addr) // The caller has checked the address.
	leaf, err := x509.ParseCertificate(c.Certificates[0].Certificate[0])
	if err != nil {
		return errs.Invalidf("the node's certificate does not fit its address %s: %w", addr, err)
	}
	if err := leaf.VerifyHostname(cmp.Or(c.ServerName, host)); err != nil {
		return errs.Invalidf("the node's certificate does not fit its address %s: %w", addr, err)
	}
	return nil
}

// config returns the TLS configuration for both clients and servers, or nil for plain TCP.
func (s Security) config() *tls.Config {
	if s.TLS == nil {
		return nil
	}
	c := s.TLS.Clone()
	c.ClientAuth = tls.RequireAndVerifyClientCert
	c.ClientCAs = c.RootCAs
	c.MinVersion = tls.VersionTLS13
	c.NextProtos = []string{"http/1.1"}
	return c
}
