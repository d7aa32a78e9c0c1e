package s3backup

import (
	"errors"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/maintenance/archive"
)

// encrypterFor returns nil if there are no recipients. Its errors repeat no key, since a private one may have been
// given by mistake.
func encrypterFor(names []string) (archive.Encrypter, error) {
	if len(names) == 0 {
		return nil, nil
	}
	var recipients []age.Recipient
	for i, name := range names {
		parsed, err := age.ParseRecipients(strings.NewReader(name))
		if err != nil || len(parsed) != 1 {
			return nil, errs.Invalidf("recipient %d is not a public key of age, which starts with age1", i+1)
		}
		recipients = append(recipients, parsed...)
	}
	encrypt := func(dst io.Writer) (io.WriteCloser, error) { return age.Encrypt(dst, recipients...) }
	if _, err := encrypt(io.Discard); err != nil {
		return nil, errs.Invalidf("the recipients cannot be used together: %w", err)
	}
	return encrypt, nil
}

// decrypterFor returns nil if the text is empty.
func decrypterFor(text string) (archive.Decrypter, error) {
	if text == "" {
		return nil, nil
	}
	identities, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		return nil, errs.Invalidf("the identities are not private keys of age, one a line, as age-keygen writes them")
	}
	return func(src io.Reader) (io.Reader, error) {
		r, err := age.Decrypt(src, identities...)
		if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
			return nil, ErrWrongKey
		}
		return r, err
	}, nil
}
