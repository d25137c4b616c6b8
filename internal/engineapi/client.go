// Package engineapi makes the calls of Docker's Engine API that berth needs, with Docker's
// own types. Its client library would add a millisecond to the start of every berth process.
package engineapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// These are the versions 1.N that the types serve.
const oldest, newest = 40, 57

// Endpoint says how to reach an engine.
type Endpoint struct {
	// Address is unix:///PATH or tcp://HOST:PORT, unless there is a Dial.
	Address string
	TLS     *tls.Config
	Dial    func(context.Context) (net.Conn, error)
}

// Client is safe for concurrent use, once Negotiate has returned.
type Client struct {
	base      url.URL
	dial      func(context.Context) (net.Conn, error)
	tls       *tls.Config
	transport *http.Transport
}

// New returns a Client, on which the caller calls Negotiate first and Close last.
func New(e Endpoint) (*Client, error) {
	c := &Client{base: url.URL{Scheme: "http", Host: "engine.localhost"}, dial: e.Dial, tls: e.TLS}
	c.transport = &http.Transport{
		TLSClientConfig: e.TLS, DisableCompression: true, IdleConnTimeout: 30 * time.Second, Protocols: new(http.Protocols),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) },
	}
	c.transport.Protocols.SetHTTP1(true)
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	if path, local := strings.CutPrefix(e.Address, "unix://"); e.Dial == nil && local {
		c.dial = func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, "unix", path) }
	} else if e.Dial == nil {
		u, err := url.Parse(e.Address)
		if err != nil {
			return nil, err
		}
		if c.base.Host, c.base.Path = u.Host, strings.TrimSuffix(u.Path, "/"); e.TLS != nil {
			c.base.Scheme = "https"
		}
		c.dial = func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", u.Host) }
		c.transport.DialContext, c.transport.Proxy = dialer.DialContext, http.ProxyFromEnvironment
	}
	return c, nil
}

// Negotiate agrees on a version of the API.
func (c *Client) Negotiate(ctx context.Context) error {
	answer, err := c.send(ctx, call{method: http.MethodGet, path: "/_ping"})
	if err != nil {
		return err
	}
	discard(answer)
	version := cmp.Or(answer.Header.Get("Api-Version"), "1."+strconv.Itoa(newest))
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major < 1 || major == 1 && minor < oldest {
		return fmt.Errorf("it has version %.20q of the API, and berth needs 1.%d or later", version, oldest)
	}
	if major > 1 {
		minor = newest
	}
	c.base.Path += "/v1." + strconv.Itoa(min(minor, newest))
	return nil
}

// Close ends the idle connections. A later call makes a new one.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// call is one request. It has at most one of json and tar.
type call struct {
	method, path string
	query        url.Values
	json         any
	tar          io.Reader
}

func (c *Client) request(ctx context.Context, q call) (*http.Request, error) {
	body, kind := q.tar, "application/x-tar"
	if q.json != nil {
		data, err := json.Marshal(q.json)
		if err != nil {
			return nil, err
		}
		body, kind = bytes.NewReader(data), "application/json"
	}
	u := c.base
	u.Path, u.RawQuery = u.Path+q.path, q.query.Encode()
	request, err := http.NewRequestWithContext(ctx, q.method, u.String(), body)
	if err != nil {
		return nil, err
	}
	if request.Header.Set("User-Agent", "berth"); body != nil {
		request.Header.Set("Content-Type", kind)
	}
	return request, nil
}

// send follows no redirect. The caller closes the answer's body.
func (c *Client) send(ctx context.Context, q call) (*http.Response, error) {
	request, err := c.request(ctx, q)
	if err != nil {
		return nil, err
	}
	answer, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, lost(ctx, err)
	}
	if answer.StatusCode/100 != 2 && answer.StatusCode != http.StatusNotModified {
		return nil, refusal(answer)
	}
	return answer, nil
}

// do is for a call whose answer says only that it has succeeded.
func (c *Client) do(ctx context.Context, q call) error {
	answer, err := c.send(ctx, q)
	if err == nil {
		discard(answer)
	}
	return err
}

func (c *Client) stream(ctx context.Context, q call) (io.ReadCloser, error) {
	answer, err := c.send(ctx, q)
	if err != nil {
		return nil, err
	}
	return answer.Body, nil
}

func ask[T any](ctx context.Context, c *Client, q call) (result T, err error) {
	answer, err := c.send(ctx, q)
	if err != nil {
		return result, err
	}
	defer discard(answer)
	err = json.NewDecoder(answer.Body).Decode(&result)
	return result, err
}

// discard reads what little is left, so that the connection can serve again.
func discard(answer *http.Response) {
	_, _ = io.CopyN(io.Discard, answer.Body, 4<<10)
	_ = answer.Body.Close()
}
