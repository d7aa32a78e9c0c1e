package buckettest

import (
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/maintenance/archive"
)

// The bucket and the credentials of a test's server. .ci/with-s3 gives its server the same.
const (
	BucketName = "braid-test"
	AccessKey  = "test-access-key"
	SecretKey  = "test-secret-key"
)

// EndpointVariable has the URL of the real server that .ci/with-s3 has started, if it has.
const EndpointVariable = "BRAID_TEST_S3"

// pageKeys is far below S3's thousand, so that every test meets a listing of several pages.
const pageKeys = 7

// A Server is where a test's requests go.
type Server struct {
	URL    string
	Memory *Memory // nil if the server is real
}

// Serve starts a server for a bucket in memory, until the test ends. It checks the access key, but no signature.
func Serve(t testing.TB) Server {
	m := NewMemory(time.Now)
	s := httptest.NewServer(handler{m})
	t.Cleanup(s.Close)
	return Server{s.URL, m}
}

// Real returns the server that .ci/with-s3 has started, if it has.
func Real(t testing.TB) (_ Server, found bool) {
	endpoint := os.Getenv(EndpointVariable)
	if endpoint == "" {
		return Server{}, false
	}
	if u, err := url.Parse(endpoint); err != nil || u.Hostname() != "127.0.0.1" {
		t.Fatalf("%s is not on loopback", EndpointVariable)
	}
	return Server{URL: endpoint}, true
}

// Any returns the real server if there is one, and otherwise starts one.
func Any(t testing.TB) Server {
	if s, found := Real(t); found {
		return s
	}
	return Serve(t)
}

// NewAddress returns an address in the server's bucket that nothing else uses.
func NewAddress() string { return "s3://" + BucketName + "/" + rand.Text() + "/store" }

// Env returns the variables that lead a client to the server, with no shared file and no lookup of instance metadata.
func (s Server) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.URL, "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Use makes those the only settings of the client in this process and its children, until the test ends.
func (s Server) Use(t testing.TB) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

type handler struct{ *Memory }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	var err error
	switch {
	case !strings.Contains(r.Header.Get("Authorization"), "Credential="+AccessKey+"/"):
		// S3, too, repeats parts of the request in such an answer.
		credentials := r.Header.Get("Authorization") + r.Header.Get("X-Amz-Security-Token")
		refuse(w, http.StatusForbidden, "InvalidAccessKeyId", credentials)
	case bucket != BucketName:
		refuse(w, http.StatusNotFound, "NoSuchBucket", "")
	case key == "":
		err = h.list(w, r)
	case r.Method == http.MethodGet:
		err = h.get(w, r, key)
	case r.Method == http.MethodDelete:
		err = h.Delete(r.Context(), key)
	case r.Header.Get("If-None-Match") != "*":
		refuse(w, http.StatusBadRequest, "UnconditionalPut", "")
	default:
		err = h.put(r, key)
	}
	switch {
	case errors.Is(err, archive.ErrExists):
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed", "")
	case errors.Is(err, archive.ErrMissing):
		refuse(w, http.StatusNotFound, "NoSuchKey", "")
	case err != nil:
		refuse(w, http.StatusServiceUnavailable, "SlowDown", "")
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	// The client may be gone.
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

func (h handler) put(r *http.Request, key string) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return h.Put(r.Context(), key, body)
}

func (h handler) get(w http.ResponseWriter, r *http.Request, key string) error {
	body, size, err := h.Get(r.Context(), key)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(w, body) // The client notices an answer that breaks off.
	return nil
}

func (h handler) list(w http.ResponseWriter, r *http.Request) error {
	type entry struct {
		Key          string
		Size         int64
		LastModified time.Time
	}
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
		Contents              []entry
	}
	objects, _, err := h.List(r.Context())
	if err != nil {
		return err
	}
	query := r.URL.Query()
	for _, o := range objects {
		if !strings.HasPrefix(o.Key, query.Get("prefix")) || o.Key <= query.Get("continuation-token") {
			continue
		}
		if len(page.Contents) == pageKeys {
			page.IsTruncated = true
			page.NextContinuationToken = page.Contents[pageKeys-1].Key
			break
		}
		page.Contents = append(page.Contents, entry{o.Key, o.Bytes, o.PutAt.UTC()})
	}
	return xml.NewEncoder(w).Encode(page)
}
