package crashtest

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// checkErased fails if any file in a directory, or below it, holds one of the secrets.
func checkErased(dir string, secrets []string) error {
	erased := make(map[string]bool, len(secrets))
	for _, secret := range secrets {
		erased[secret] = true
	}
	var contents bytes.Buffer
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		contents.Reset()
		_, err = contents.ReadFrom(f)
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
		for rest := contents.Bytes(); ; rest = rest[len(secretPrefix):] {
			at := bytes.Index(rest, []byte(secretPrefix))
			if at < 0 {
				return nil
			}
			rest = rest[at:]
			if secret := rest[:bytes.IndexByte(rest, ';')+1]; erased[string(secret)] {
				return violationf("%q was erased, but is in %s", secret, path)
			}
		}
	})
}
