package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/braidlog/braid/internal/base/errs"
)

// ErrRefused is a failure that retrying cannot fix: the two ends do not accept each other.
var ErrRefused = errors.New("the connection was refused")

// A Client makes calls. It keeps no connection between them.
type Client struct {
	scheme    string
	transport *http.Transport
}

// NewClient returns a client whose Security has passed Check.
func NewClient(s Security) *Client {
	c := &Client{"http", &http.Transport{
		DialContext: s.Dial, TLSClientConfig: s.config(), TLSHandshakeTimeout: handshakeTimeout,
		DisableKeepAlives: true, DisableCompression: true,
	}}
	if s.Dial == nil {
		c.transport.DialContext = (&net.Dialer{Timeout: handshakeTimeout}).DialContext
	}
	if s.TLS != nil {
		c.scheme = "https"
	}
	return c
}

// A Method is a call's name, with the types of its request and its answer.
type Method[Request, Answer any] string

// Call sends a request to addr and returns the answer. An error of the handler comes back as a *Failure. Any other
// error matches ErrRefused or errs.Unavailable.
func (m Method[Request, Answer]) Call(
	ctx context.Context, c *Client, addr string, request Request,
) (answer Answer, _ error) {
	body, err := post(ctx, c, addr, string(m), request, false)
	if err != nil {
		return answer, err
	}
	defer func() { _ = body.Close() }() // only read
	if err := json.NewDecoder(io.LimitReader(body, maxRequestBytes)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%w: the answer of %s: %w", errs.Unavailable, addr, err)
	}
	return answer, nil
}

// A Stream is the name and the request type of a call whose connection then carries raw bytes.
type Stream[Request any] string

// Open sends a request to addr and returns the connection. It fails with the same errors as Method.Call. ctx bounds
// only the opening.
func (s Stream[Request]) Open(
	ctx context.Context, c *Client, addr string, request Request,
) (io.ReadWriteCloser, error) {
	body, err := post(ctx, c, addr, string(s), request, true)
	if err != nil {
		return nil, err
	}
	conn, ok := body.(io.ReadWriteCloser)
	if !ok {
		return nil, errors.Join(fmt.Errorf("%w: %s is not a Braid node", ErrRefused, addr), body.Close())
	}
	return conn, nil
}

// post sends a request, checks the version and the status of the response, and returns its body. If upgrade is set, the
// body is the connection itself.
func post[Request any](
	ctx context.Context, c *Client, addr, name string, request Request, upgrade bool,
) (io.ReadCloser, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	to := url.URL{Scheme: c.scheme, Host: addr, Path: "/" + name}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(text))
	if err != nil {
		return nil, errs.Invalidf("the address %q: %w", addr, err)
	}
	r.Header.Set(protocolHeader, protocol)
	if upgrade {
		r.Header.Set("Connection", "Upgrade")
		r.Header.Set("Upgrade", upgradeName)
	}
	response, err := c.transport.RoundTrip(r)
	switch {
	case err != nil:
		return nil, classifyDialError(addr, err)
	case response.Header.Get(protocolHeader) == "":
		err = fmt.Errorf("%w: %s is not a Braid node, or expects TLS (%s)", ErrRefused, addr, response.Status)
	case response.Header.Get(protocolHeader) != protocol:
		err = fmt.Errorf("%w: %s speaks version %.20s of Braid's protocol, and this release version %s",
			ErrRefused, addr, response.Header.Get(protocolHeader), protocol)
	case response.StatusCode == http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols:
		return response.Body, nil
	default:
		failure := &Failure{Text: response.Status}
		// If the body does not decode, the status serves as the text.
		_ = json.NewDecoder(io.LimitReader(response.Body, maxRequestBytes)).Decode(failure)
		err = failure
	}
	_ = response.Body.Close() // only read
	return nil, err
}

// classifyDialError returns ErrRefused if either end has rejected the TLS handshake, and errs.Unavailable if the node
// could not be reached.
func classifyDialError(addr string, err error) error {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	alert, isOp := errors.AsType[*net.OpError](err)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return fmt.Errorf("%w: %s does not speak TLS", ErrRefused, addr)
	}
	if unverified || isOp && alert.Op == "remote error" {
		return fmt.Errorf("%w: %s: %w", ErrRefused, addr, err)
	}
	return fmt.Errorf("%w: %s: %w", errs.Unavailable, addr, err)
}
