package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/braidlog/braid/internal/base/errs"
)

// LoadTLS reads the PEM files of a cluster's authority, and of one node's certificate and key. A node's
// certificate has to name the host in its address, and be good for both servers and clients. The command
// "store cluster certs" makes such files.
func LoadTLS(authorityFile, certificateFile, keyFile string) (*tls.Config, error) {
	authority, err := os.ReadFile(authorityFile)
	if err != nil {
		return nil, fmt.Errorf("the cluster's authority: %w", err)
	}
	c := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS13}
	if !c.RootCAs.AppendCertsFromPEM(authority) {
		return nil, errs.Invalidf("%s holds no certificate in PEM", authorityFile)
	}
	certificate, err := tls.LoadX509KeyPair(certificateFile, keyFile)
	if err != nil {
		return nil, errs.Invalidf("the certificate %s with the key %s: %w", certificateFile, keyFile, err)
	}
	c.Certificates = []tls.Certificate{certificate}
	return c, nil
}
