package s3backup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/maintenance/archive"
)

const (
	scheme = "s3://"
	// defaultRegion is what most servers that have no regions expect.
	defaultRegion = "us-east-1"
	// A request that makes no progress for stallTimeout is given up. A put gets one second more for each minPutRate
	// bytes.
	stallTimeout = 30 * time.Second
	minPutRate   = 128 << 10
	// maxRetryDelay replaces the client's 20 s, since a write is to be in the bucket within two.
	maxRetryDelay = time.Second
	// conflictCode is the answer, with status 409, to a conditional put that has met another. It is to be retried.
	conflictCode = "ConditionalRequestConflict"
)

// IsAddress reports whether a name is meant as the address of a bucket, and not as a path.
func IsAddress(name string) bool { return strings.HasPrefix(name, scheme) }

var bucketName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// parseAddress splits s3://BUCKET/PREFIX. Its errors do not repeat the address, in which a secret may have been put.
func parseAddress(address string) (bucket, prefix string, _ error) {
	rest, ok := strings.CutPrefix(address, scheme)
	bucket, prefix, _ = strings.Cut(rest, "/")
	if !ok || !bucketName.MatchString(bucket) || strings.ContainsAny(prefix, "?#") {
		return "", "", errs.Invalidf("the address must be s3://BUCKET/PREFIX, with no credentials and no query; " +
			"those come from AWS_ACCESS_KEY_ID, AWS_ENDPOINT_URL and the rest")
	}
	prefix = strings.TrimSuffix(prefix, "/")
	if prefix == "" {
		return bucket, "", nil
	}
	// Some servers take a key for a path, and would store these under another.
	isOdd := func(element string) bool { return element == "" || element == "." || element == ".." }
	if slices.ContainsFunc(strings.Split(prefix, "/"), isOdd) {
		return "", "", errs.Invalidf(`the address's prefix must not have an empty element, "." or ".."`)
	}
	return bucket, prefix + "/", nil
}

// A client is an archive.Bucket in S3.
type client struct {
	api            *s3.Client
	credentials    aws.CredentialsProvider
	bucket, prefix string
}

// connect reads the client's standard settings. It makes no request to the bucket.
func connect(ctx context.Context, address string) (*client, error) {
	bucket, prefix, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("read the settings for S3: %w", err)
	}
	api := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, defaultRegion)
		// Other servers than Amazon's seldom have a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// Many of them refuse the client's trailing checksums, and each object has its own.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxBackoff = maxRetryDelay
			r.RateLimiter = ratelimit.None // The follower backs off by itself.
			r.Retryables = append(r.Retryables, retry.RetryableErrorCode{Codes: map[string]struct{}{conflictCode: {}}})
		})
	})
	return &client{api, settings.Credentials, bucket, prefix}, nil
}

// Put implements archive.Bucket.
func (c *client) Put(ctx context.Context, key string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout+time.Duration(len(body)/minPutRate)*time.Second)
	defer cancel()
	_, err := c.api.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &c.bucket, Key: new(c.prefix + key), IfNoneMatch: new("*"),
		Body: bytes.NewReader(body), ContentLength: new(int64(len(body))),
	})
	return c.explain(ctx, "put "+key, err)
}

// Get implements archive.Bucket.
func (c *client) Get(ctx context.Context, key string) (io.ReadCloser, int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	body := &watchedBody{cancel: cancel, timer: time.AfterFunc(stallTimeout, cancel)}
	out, err := c.api.GetObject(ctx, &s3.GetObjectInput{Bucket: &c.bucket, Key: new(c.prefix + key)})
	if err != nil {
		defer body.stop()
		if !body.timer.Stop() {
			return nil, 0, fmt.Errorf("get %s: the server has not answered in %v", key, stallTimeout)
		}
		return nil, 0, c.explain(ctx, "get "+key, err)
	}
	body.ReadCloser = out.Body
	return body, aws.ToInt64(out.ContentLength), nil
}

// A watchedBody ends its request once no bytes have come for stallTimeout.
type watchedBody struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(stallTimeout)
	n, err := b.ReadCloser.Read(p)
	if !b.timer.Stop() && err != nil {
		return n, fmt.Errorf("the server has sent nothing for %v", stallTimeout)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel()
}

// List implements archive.Bucket. A page has at most 1,000 keys, and may have fewer without being the last.
func (c *client) List(ctx context.Context) (objects []archive.Object, now time.Time, _ error) {
	pages := s3.NewListObjectsV2Paginator(c.api, &s3.ListObjectsV2Input{Bucket: &c.bucket, Prefix: &c.prefix})
	for pages.HasMorePages() {
		page, err := c.nextPage(ctx, pages)
		if err != nil {
			return nil, now, err
		}
		if aws.ToBool(page.IsTruncated) && !pages.HasMorePages() {
			return nil, now, errors.New("list: the server has cut the listing short, and not said where it goes on")
		}
		if now.IsZero() {
			// Without a date, the time stays zero, by which no object is old enough to be deleted.
			now, _ = awsmiddleware.GetServerTime(page.ResultMetadata)
		}
		for _, o := range page.Contents {
			if o.LastModified == nil {
				return nil, now, errors.New("list: the server does not say when its objects were put")
			}
			key := strings.TrimPrefix(aws.ToString(o.Key), c.prefix)
			objects = append(objects, archive.Object{Key: key, Bytes: aws.ToInt64(o.Size), PutAt: *o.LastModified})
		}
	}
	return objects, now, nil
}

func (c *client) nextPage(ctx context.Context, pages *s3.ListObjectsV2Paginator) (*s3.ListObjectsV2Output, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	page, err := pages.NextPage(ctx)
	if err = c.explain(ctx, "list", err); errors.Is(err, ErrMissing) {
		// The server has taken the bucket's name for a key, so nothing is missing from a backup.
		return nil, fmt.Errorf("list: %w there; leave the bucket's name out of AWS_ENDPOINT_URL", ErrNoBucket)
	}
	return page, err
}

// Delete implements archive.Bucket.
func (c *client) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	_, err := c.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &c.bucket, Key: new(c.prefix + key)})
	if err = c.explain(ctx, "delete "+key, err); errors.Is(err, archive.ErrMissing) {
		return nil
	}
	return err
}

var (
	// plainWord matches the codes that S3 has for its errors.
	plainWord = regexp.MustCompile(`^[A-Z][a-zA-Z0-9]{1,39}$`)
	// userInfo matches a quoted URL up to the end of its password, even if it is malformed.
	userInfo = regexp.MustCompile("[^\\s\"`]*@")
	// deniedCodes come with status 400.
	deniedCodes = []string{"ExpiredToken", "InvalidToken", "AuthorizationHeaderMalformed"}
)

// explain names the cause of a request's failure. It keeps nothing of the server's message, which may repeat the
// request's credentials, and nothing of what a program that provides credentials has printed.
func (c *client) explain(ctx context.Context, request string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", request, ctx.Err())
	}
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !c.hasCredentials(ctx) {
		return fmt.Errorf("%s: %w: none were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
			request, ErrDenied)
	}
	if !ok || answer.HTTPStatusCode() < http.StatusMultipleChoices {
		if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
			err = unsent.Err
		}
		return fmt.Errorf("%s: %s", request, userInfo.ReplaceAllString(err.Error(), ""))
	}
	status, code := answer.HTTPStatusCode(), ""
	if api, ok := errors.AsType[smithy.APIError](err); ok && plainWord.MatchString(api.ErrorCode()) {
		code = api.ErrorCode()
	}
	switch {
	case status == http.StatusPreconditionFailed:
		return fmt.Errorf("%s: %w", request, archive.ErrExists)
	case code == "NoSuchBucket":
		return fmt.Errorf("%s: %w: %s", request, ErrNoBucket, c.bucket)
	case code == "NoSuchKey":
		return fmt.Errorf("%s: %w", request, ErrMissing)
	case status == http.StatusForbidden, status == http.StatusUnauthorized, slices.Contains(deniedCodes, code):
		return fmt.Errorf("%s: %w: the server answers %d %s", request, ErrDenied, status, code)
	case status == http.StatusMovedPermanently:
		return fmt.Errorf("%s: the bucket is in another region; set AWS_REGION", request)
	}
	return fmt.Errorf("%s: the server answers %d %s", request, status, code)
}

func (c *client) hasCredentials(ctx context.Context) bool {
	if c.credentials == nil {
		return false
	}
	_, err := c.credentials.Retrieve(ctx)
	return err == nil
}
