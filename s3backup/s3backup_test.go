package s3backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/buckettest"
	"github.com/braidlog/braid/internal/testkit/clustertest"
	"github.com/braidlog/braid/s3backup"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, and want %v", err, want)
	}
}

// newStore returns an open store with one message in the topic "t".
func newStore(t *testing.T) (_ *braid.Store, dir string) {
	dir = t.TempDir()
	s, err := braid.Open(dir, braid.Options{Async: true})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	put(t, s, "t", "first")
	return s, dir
}

func put(t *testing.T, s *braid.Store, topic string, bodies ...string) (last braid.Receipt) {
	t.Helper()
	for _, body := range bodies {
		var err error
		last, err = s.Queue(topic, "q").Append(t.Context(), braid.Message{Body: []byte(body)})
		check(t, err)
	}
	return last
}

// restored returns the bodies that a topic has in a restored store.
func restored(t *testing.T, address, topic string, until time.Time, opts s3backup.Options) (bodies []string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "restored")
	_, err := s3backup.Restore(t.Context(), address, dir, until, opts)
	check(t, err)
	s, err := braid.Open(dir, braid.Options{ReadOnly: true})
	check(t, err)
	for r, err := range s.Queue(topic, "q").Read(t.Context(), braid.Start) {
		check(t, err)
		bodies = append(bodies, string(r.Body))
	}
	check(t, s.Close())
	return bodies
}

// follow starts a backup, and returns the function that ends it.
func follow(t *testing.T, dir, address string, opts s3backup.Options) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- s3backup.Follow(ctx, dir, address, opts) }()
	return func() error {
		cancel()
		return <-ended
	}
}

func awaitBackup(t *testing.T, s *braid.Store, what string, is func(*braid.BackupStats) bool) {
	t.Helper()
	clustertest.Eventually(t, what, func() error {
		stats, err := s.Stats(t.Context())
		if err == nil && (stats.Backup == nil || !is(stats.Backup)) {
			return fmt.Errorf("the backup is %+v", stats.Backup)
		}
		return err
	})
}

func isCurrent(b *braid.BackupStats) bool { return b.Lag == 0 && !b.Failing }

func TestAnErasedTopicIsRestoredToTheSecondBeforeOnAnyServer(t *testing.T) {
	buckettest.Any(t).Use(t)
	identity, err := age.GenerateX25519Identity()
	check(t, err)
	opts := s3backup.Options{Recipients: []string{identity.Recipient().String()}, Identities: identity.String()}
	s, dir := newStore(t)
	address := buckettest.NewAddress()
	stop := follow(t, dir, address, opts)
	awaitBackup(t, s, "the first base", isCurrent)
	var bodies []string
	for i := range 2000 {
		bodies = append(bodies, fmt.Sprint("order ", i))
	}
	last := put(t, s, "orders", bodies...)
	awaitBackup(t, s, "the orders", isCurrent)
	time.Sleep(time.Until(last.StoredAt.Add(time.Second))) // so that the second before the deletion has them all

	deletedAt := time.Now()
	check(t, s.DeleteTopic(t.Context(), "orders"))
	check(t, s.Erase(t.Context()))
	check(t, s.Compact(t.Context(), ""))
	put(t, s, "t", "last")
	check(t, stop())
	_, err = s3backup.Backup(t.Context(), dir, address, opts)
	check(t, err)

	if got := restored(t, address, "orders", deletedAt.Add(-time.Second), opts); !slices.Equal(got, bodies) {
		t.Errorf("the second before has %d of %d orders", len(got), len(bodies))
	}
	if got := restored(t, address, "orders", time.Time{}, opts); len(got) != 0 {
		t.Errorf("the newest state has %d orders", len(got))
	}
	_, err = s3backup.Verify(t.Context(), address, opts)
	check(t, err)
}

func TestFollowSendsTheLastWritesAsItEnds(t *testing.T) {
	buckettest.Serve(t).Use(t)
	s, dir := newStore(t)
	address := buckettest.NewAddress()
	stop := follow(t, dir, address, s3backup.Options{})
	awaitBackup(t, s, "the first base", isCurrent)
	put(t, s, "t", "last")
	check(t, stop())
	if got := restored(t, address, "t", time.Time{}, s3backup.Options{}); !slices.Equal(got, []string{"first", "last"}) {
		t.Errorf("the backup has %q", got)
	}
}

func TestEachMistakeIsNamedOnAnyServer(t *testing.T) {
	buckettest.Any(t).Use(t)
	_, dir := newStore(t)
	address, ctx := buckettest.NewAddress(), t.Context()
	right, err := age.GenerateX25519Identity()
	check(t, err)
	wrong, err := age.GenerateX25519Identity()
	check(t, err)
	opts := s3backup.Options{Recipients: []string{right.Recipient().String()}}
	restore := func(address, identities string) error {
		_, err := s3backup.Restore(ctx, address, t.TempDir(), time.Time{}, s3backup.Options{Identities: identities})
		return err
	}
	wantError(t, restore(address, ""), s3backup.ErrNoBackup)
	wantError(t, restore("s3://no-such-bucket/x", ""), s3backup.ErrNoBucket)
	wantError(t, s3backup.Follow(ctx, dir, "s3://no-such-bucket/x", opts), s3backup.ErrNoBucket)
	_, err = s3backup.Backup(ctx, dir, address, opts)
	check(t, err)
	wantError(t, restore(address, ""), s3backup.ErrWrongKey)
	wantError(t, restore(address, wrong.String()), s3backup.ErrWrongKey)
	_, err = s3backup.Verify(ctx, address, s3backup.Options{Identities: wrong.String()})
	wantError(t, err, s3backup.ErrWrongKey)
	check(t, restore(address, wrong.String()+"\n"+right.String()))
	wantError(t, s3backup.Follow(ctx, dir, address, s3backup.Options{}), s3backup.ErrOtherBackup)
	wantError(t, s3backup.Follow(ctx, t.TempDir(), address, opts), braid.ErrNotStore)
	for _, bad := range []string{"bucket/x", "s3://", "s3://b/x//y", "s3://b/../x", "s3://b/x?region=y"} {
		wantError(t, restore(bad, ""), braid.ErrInvalid)
	}
	if _, found := buckettest.Real(t); found { // The other checks no signature.
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		wantError(t, restore(address, right.String()), s3backup.ErrDenied)
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "wrong")
	wantError(t, s3backup.Follow(ctx, dir, address, opts), s3backup.ErrDenied)
	t.Setenv("AWS_ACCESS_KEY_ID", "") // With the lookup of instance metadata off, the client has nowhere else to ask.
	wantError(t, restore(address, ""), s3backup.ErrDenied)
}

func TestAnEndpointThatNamesTheBucketIsNotTakenForDamage(t *testing.T) {
	server := buckettest.Serve(t)
	server.Use(t)
	t.Setenv("AWS_ENDPOINT_URL", server.URL+"/"+buckettest.BucketName)
	_, err := s3backup.List(t.Context(), buckettest.NewAddress(), s3backup.Options{})
	wantError(t, err, s3backup.ErrNoBucket)
}

func TestKeysAreKnownHoweverTheyWereSaved(t *testing.T) {
	buckettest.Serve(t).Use(t)
	_, dir := newStore(t)
	address := buckettest.NewAddress()
	identity, err := age.GenerateX25519Identity()
	check(t, err)
	for _, form := range []string{"%s\n", "%s", "\ufeff# a comment\r\n \r\n  %s\t\r\n"} {
		opts := s3backup.Options{
			Recipients: []string{fmt.Sprintf(form, identity.Recipient())}, Identities: fmt.Sprintf(form, identity),
		}
		_, err = s3backup.Backup(t.Context(), dir, address, opts)
		check(t, err)
		_, err = s3backup.Verify(t.Context(), address, opts)
		check(t, err)
	}
	_, err = s3backup.Backup(t.Context(), dir, buckettest.NewAddress(), s3backup.Options{Recipients: []string{" \n"}})
	wantError(t, err, braid.ErrInvalid)
}

func TestNoSecretAppearsInALogOrAnError(t *testing.T) {
	server := buckettest.Serve(t)
	server.Use(t)
	s, dir := newStore(t)
	identity, err := age.GenerateX25519Identity()
	check(t, err)
	var text bytes.Buffer
	opts := s3backup.Options{Logger: slog.New(slog.NewTextHandler(&text, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	note := func(_ any, err error) {
		t.Helper()
		if err == nil {
			t.Fatal("it has not failed")
		}
		fmt.Fprintf(&text, "%v %+v %#v\n", err, err, err)
	}
	address := buckettest.NewAddress()
	note(s3backup.Backup(t.Context(), dir, address, s3backup.Options{Recipients: []string{identity.String()}}))
	note(s3backup.Verify(t.Context(), address, s3backup.Options{Identities: identity.String() + "X"}))
	note(s3backup.List(t.Context(), "s3://name:hush/hush@bucket/x", opts))

	t.Setenv("AWS_ACCESS_KEY_ID", "hush-id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hush-key")
	t.Setenv("AWS_SESSION_TOKEN", "hush-token")
	note(nil, s3backup.Follow(t.Context(), dir, address, opts))
	stats, err := s.Stats(t.Context())
	check(t, err)
	note(nil, stats.Health)

	dropping := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dropping.Close()
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	t.Setenv("AWS_ENDPOINT_URL", strings.Replace(dropping.URL, "//", "//hush-name:hush-word@", 1))
	note(s3backup.List(t.Context(), address, opts))
	t.Setenv("AWS_ENDPOINT_URL", strings.Replace(dropping.URL, "http://", "hush-name:hush-word@", 1))
	note(s3backup.List(t.Context(), address, opts))

	if got := text.String(); strings.Contains(got, "hush") || strings.Contains(got, identity.String()[16:40]) {
		t.Errorf("a secret is in:\n%s", got)
	}
}

// behind puts a handler in front of the server. It reports whether it has answered the request itself.
func behind(t *testing.T, server buckettest.Server, intercept func(http.ResponseWriter, *http.Request) bool) {
	target, err := url.Parse(server.URL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	buckettest.Server{URL: front.URL}.Use(t)
}

func TestTheClientRetriesAConflictA503ALostAnswerAndHalfAnObject(t *testing.T) {
	server := buckettest.Serve(t)
	var conflicted atomic.Bool
	behind(t, server, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/piece/") || conflicted.Swap(true) {
			return false
		}
		http.Error(w, "<Error><Code>ConditionalRequestConflict</Code></Error>", http.StatusConflict)
		return true
	})
	seen := map[buckettest.Request]bool{}
	server.Memory.SetFault(func(r buckettest.Request) buckettest.Fault {
		again := seen[r]
		seen[r] = true
		switch {
		case !again && strings.Contains(r.Key, "/piece/"):
			return buckettest.AnswerLost
		case !again && r.Verb == buckettest.List:
			return buckettest.Refused
		}
		return buckettest.None
	})
	_, dir := newStore(t)
	address := buckettest.NewAddress()
	_, err := s3backup.Backup(t.Context(), dir, address, s3backup.Options{})
	check(t, err)
	if got := restored(t, address, "t", time.Time{}, s3backup.Options{}); !slices.Equal(got, []string{"first"}) {
		t.Errorf("the backup has %q", got)
	}
}

func TestAServerThatHangsHoldsUpNothing(t *testing.T) {
	var hanging atomic.Bool
	hung, resume := make(chan struct{}, 100), make(chan struct{})
	behind(t, buckettest.Serve(t), func(http.ResponseWriter, *http.Request) bool {
		if hanging.Load() {
			hung <- struct{}{}
			<-resume
		}
		return false
	})
	s, dir := newStore(t)
	address := buckettest.NewAddress()
	stop := follow(t, dir, address, s3backup.Options{})
	awaitBackup(t, s, "the first base", isCurrent)
	hanging.Store(true)
	put(t, s, "doomed", "a")
	<-hung
	check(t, s.DeleteTopic(t.Context(), "doomed"))
	check(t, s.Erase(t.Context()))
	check(t, s.Compact(t.Context(), ""))
	put(t, s, "t", "meanwhile")
	awaitBackup(t, s, "the lag", func(b *braid.BackupStats) bool { return b.Lag > 0 })
	close(resume)
	awaitBackup(t, s, "catching up", isCurrent)
	check(t, stop())
	if got := restored(t, address, "t", time.Time{}, s3backup.Options{}); !slices.Equal(got, []string{"first", "meanwhile"}) {
		t.Errorf("the backup has %q", got)
	}
}

func TestOnlyThisPackageLinksTheClientAndAge(t *testing.T) {
	const module = "github.com/braidlog/braid"
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", module, module+"/admin", module+"/cluster", module+"/metrics")
	deps, err := list.Output()
	check(t, err)
	if bytes.Contains(deps, []byte("github.com/aws")) || bytes.Contains(deps, []byte("filippo.io")) {
		t.Errorf("the other packages link:\n%s", deps)
	}
}
