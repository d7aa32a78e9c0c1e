package s3backup

import (
	"errors"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/maintenance/archive"
)

// keysIn returns the lines of a text that are neither empty nor comments. It drops a byte-order mark and the space
// around each line, which editors add and package age refuses.
func keysIn(text string) (keys []string) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			keys = append(keys, line)
		}
	}
	return keys
}

// encrypterFor returns nil if there are no recipients. It returns their bare keys too, so that a backup knows them
// again however they are given. Its errors repeat no key, since a private one may have been given by mistake.
func encrypterFor(texts []string) (_ archive.Encrypter, keys []string, _ error) {
	if len(texts) == 0 {
		return nil, nil, nil
	}
	var recipients []age.Recipient
	for i, text := range texts {
		key := strings.Join(keysIn(text), "\n")
		parsed, err := age.ParseRecipients(strings.NewReader(key))
		if err != nil || len(parsed) != 1 {
			return nil, nil, errs.Invalidf("recipient %d is not a public key of age, which starts with age1", i+1)
		}
		recipients = append(recipients, parsed...)
		keys = append(keys, key)
	}
	encrypt := func(dst io.Writer) (io.WriteCloser, error) { return age.Encrypt(dst, recipients...) }
	if _, err := encrypt(io.Discard); err != nil {
		return nil, nil, errs.Invalidf("the recipients cannot be used together: %w", err)
	}
	return encrypt, keys, nil
}

// decrypterFor returns nil if the text is empty.
func decrypterFor(text string) (archive.Decrypter, error) {
	if text == "" {
		return nil, nil
	}
	identities, err := age.ParseIdentities(strings.NewReader(strings.Join(keysIn(text), "\n")))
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
