package certs

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/braidlog/braid/internal/base/errs"
)

// AuthorityName is the name under which a Directory keeps its authority.
const AuthorityName = "ca"

const certificateSuffix, keySuffix = ".crt", ".key"

// A Directory keeps each pair in two files, NAME.crt and NAME.key.
type Directory string

// CertificateFile returns the path of a name's certificate.
func (d Directory) CertificateFile(name string) string {
	return filepath.Join(string(d), name+certificateSuffix)
}

// KeyFile returns the path of a name's key.
func (d Directory) KeyFile(name string) string { return filepath.Join(string(d), name+keySuffix) }

// Has reports whether either file of a name's pair exists.
func (d Directory) Has(name string) bool {
	_, noCertificate := os.Lstat(d.CertificateFile(name))
	_, noKey := os.Lstat(d.KeyFile(name))
	return noCertificate == nil || noKey == nil
}

// Nodes returns, in order, the names that have a key, other than the authority's.
func (d Directory) Nodes() (names []string, err error) {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if name, isKey := strings.CutSuffix(entry.Name(), keySuffix); isKey && name != AuthorityName {
			names = append(names, name)
		}
	}
	return names, err
}

// Load reads a name's pair.
func (d Directory) Load(name string) (p Pair, err error) {
	p.Certificate, err = os.ReadFile(d.CertificateFile(name))
	if err != nil {
		return p, err
	}
	p.Key, err = os.ReadFile(d.KeyFile(name))
	return p, err
}

// Save writes both files of a pair or neither, and replaces none. Only its owner may read the key.
func (d Directory) Save(name string, p Pair) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	if err := writeNew(d.KeyFile(name), p.Key, 0o600); err != nil {
		return err
	}
	if err := writeNew(d.CertificateFile(name), p.Certificate, 0o644); err != nil {
		return errors.Join(err, os.Remove(d.KeyFile(name)))
	}
	return nil
}

func writeNew(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

var (
	fileName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
	hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)
)

// CheckName refuses a node's name that a Directory could not keep a pair under.
func CheckName(name string) error {
	if strings.EqualFold(name, AuthorityName) {
		return errs.Invalidf("the name %q is the authority's", name)
	}
	if !fileName.MatchString(name) {
		return errs.Invalidf("the name %.80q is for files too, so it takes 1 to 64 letters, digits, dots, "+
			"dashes and underscores, and starts with a letter or a digit", name)
	}
	return nil
}

// CheckHost refuses what a certificate cannot name.
func CheckHost(host string) error {
	if ip := net.ParseIP(host); ip.IsUnspecified() || ip == nil && !hostName.MatchString(host) {
		return fmt.Errorf("%w: %.80q is not a host's name or IP address; give no port", errs.Invalid, host)
	}
	return nil
}
