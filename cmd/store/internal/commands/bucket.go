package commands

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/textinput"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/s3backup"
)

// This file has what backup, restore, backups and verify share when they are given the address of a bucket.

// The values of --recipient and --identity are not parsed as flags, since an error would repeat a private key that was
// given by mistake.
var (
	keepFlag      = cmdline.Value("keep", "keep each moment for `SPAN`, such as 36h; by default 7d", parseKeep)
	recipientFlag = cmdline.Value("recipient", "encrypt to age public `KEYS`, separated by commas", cmdline.ParseText)
	identityFlag  = cmdline.Value("identity", "decrypt with the age private keys in `FILE`", cmdline.ParsePath)
	historyFlag   = cmdline.Value("history", "restore the history `NAME` of \"store backups\"", cmdline.ParseText)
)

// bucketHelp is for the details of a command that takes an address.
const bucketHelp = `The server and the credentials of s3://BUCKET/PREFIX come from AWS_ENDPOINT_URL, AWS_REGION,
AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the other standard settings.`

func parseKeep(text string) (time.Duration, error) {
	span, err := timetext.ParseSpan(text)
	if err == nil && span <= 0 {
		return 0, errors.New("it must be longer than zero")
	}
	return span, err
}

// refuseBucketFlags fails if any of some flags is given, although the command has no bucket to work on.
func (c *call) refuseBucketFlags(flags ...cmdline.Flag) error {
	for _, f := range flags {
		if c.Has(f) {
			return c.Usagef("--%s is only for a backup at an address such as s3://BUCKET/PREFIX", f.Name())
		}
	}
	return nil
}

func (c *call) bucketOptions() (s3backup.Options, error) {
	opts := s3backup.Options{Keep: keepFlag.Of(c), History: historyFlag.Of(c), Logger: c.Logger()}
	if c.Has(recipientFlag) { // An empty one is refused, so that an unset shell variable never turns encryption off.
		opts.Recipients = strings.Split(recipientFlag.Of(c), ",")
	}
	if !c.Has(identityFlag) {
		return opts, nil
	}
	if strings.Contains(strings.ToUpper(identityFlag.Of(c)), "AGE-SECRET-KEY-") {
		return opts, c.Usagef("--identity takes the path of a file, and not the key itself")
	}
	text, err := readIdentities(identityFlag.Of(c))
	if err != nil {
		return opts, exit.Error(exit.Usage, fmt.Errorf("--identity: %w", err), "")
	}
	opts.Identities = text
	return opts, nil
}

// readIdentities takes any encoding that package textinput does, since PowerShell saves age-keygen's output as UTF-16.
func readIdentities(path string) (string, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	decoded, err := textinput.Decode(bytes.NewReader(saved), textinput.Syntax)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(decoded)
	if err == nil && len(text) == 0 {
		return "", errors.New("the file is empty")
	}
	return string(text), err
}

var bucketHints = []struct {
	cause  error
	status exit.Status
	hint   string
}{
	{s3backup.ErrDenied, exit.Failed, "Check the credentials, and that they may get, put, list and delete there."},
	{s3backup.ErrNoBucket, exit.Failed, "Create the bucket, or check its name and AWS_ENDPOINT_URL."},
	{s3backup.ErrNoBackup, exit.Usage, `Check the prefix. It must be one that "store backup" has written to.`},
	{s3backup.ErrOtherBackup, exit.Usage, "Check --dir and --recipient, or use another prefix."},
	{s3backup.ErrWrongKey, exit.Usage, "Give --identity the file with a recipient's private key."},
	{s3backup.ErrGap, exit.Usage, `"store backups" lists the times that can be restored.`},
	{s3backup.ErrAmbiguous, exit.Usage, `"store backups" lists the histories. Give one of them as --history.`},
	{s3backup.ErrMissing, exit.Damaged, damagedBackupHint},
	{s3backup.ErrAltered, exit.Damaged, damagedBackupHint},
}

const damagedBackupHint = "Times that do not need the object can still be restored with --until. " +
	"If the store is whole, back it up to a new prefix."

// bucketFailure gives the hint for what is wrong with a bucket. Any other error goes to otherwise, unless that is nil.
func bucketFailure(err error, otherwise func(error) error) error {
	for _, known := range bucketHints {
		if errors.Is(err, known.cause) {
			return exit.Error(known.status, err, known.hint)
		}
	}
	if otherwise == nil {
		return err
	}
	return otherwise(err)
}
