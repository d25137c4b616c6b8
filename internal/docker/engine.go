package docker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/berth-sh/berth/provider"
)

const (
	// answerTimeout bounds a question that costs an engine no work.
	answerTimeout = 30 * time.Second
	// workTimeout bounds making, stopping or removing a machine.
	workTimeout = 5 * time.Minute
	// imageTimeout bounds whatever may write a whole image.
	imageTimeout = time.Hour
)

// engine is a connection to Docker or Podman.
type engine struct {
	*client.Client
	address string
	tunnel  *sshTunnel // nil without ssh
}

// connect reaches the engine and agrees on a version of the API. The caller closes it.
func connect(ctx context.Context, s provider.Settings, unattended bool) (*engine, error) {
	if err := checkEndpoint(s.Engine, s.Extra); err != nil {
		return nil, err
	}
	config, err := loadTLS(s.Extra)
	if err != nil {
		return nil, fmt.Errorf("the certificates for the engine at %s: %w", s.Engine, err)
	}
	e := &engine{address: s.Engine}
	// HTTP/2 would give it a TLS configuration, which the client takes for a wish to use TLS.
	transport := &http.Transport{TLSClientConfig: config, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	options := []client.Opt{
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithHTTPRequestHook(keepOwners),
	}
	if u, err := url.Parse(s.Engine); err == nil && u.Scheme == "ssh" {
		e.tunnel = newSSHTunnel(u, unattended)
		options = append(options, client.WithHost("unix:///ssh"), client.WithDialContext(e.tunnel.dial))
	} else {
		options = append(options, client.WithHost(s.Engine))
	}
	if e.Client, err = client.New(options...); err != nil {
		return nil, invalid("the engine at %s: %w", s.Engine, err)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if _, err := e.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		e.close()
		return nil, e.unreachable(err)
	}
	return e, nil
}

func (e *engine) close() { _ = e.Close() }

// keepOwners says aloud what the client leaves unsaid. Podman's default is to give
// every copied file to the container's user.
func keepOwners(r *http.Request) error {
	if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/archive") {
		r.URL.RawQuery += "&copyUIDGID=false"
	}
	return nil
}

// host is what an engine says of itself.
type host struct {
	system.Info
	// ahead is how far its clock is ahead of the caller's.
	ahead time.Duration
}

// survey returns Unavailable unless the engine answers, and runs Linux.
func (e *engine) survey(ctx context.Context) (host, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	before := time.Now()
	result, err := e.Info(ctx, client.InfoOptions{})
	if err != nil {
		return host{}, e.unreachable(err)
	}
	h := host{Info: result.Info}
	if h.OSType != "linux" {
		return h, provider.Errorf(provider.Unavailable, "the engine at %s runs %q containers; switch it to Linux containers", e.address, h.OSType)
	}
	// It read its clock at some time during the call. Only the rest is certain.
	if now, err := time.Parse(time.RFC3339Nano, h.SystemTime); err == nil {
		h.ahead = max(time.Until(now), min(now.Sub(before), 0))
	}
	return h, nil
}

// has reports whether the engine uses a security feature, such as "rootless".
func (h host) has(feature string) bool {
	return slices.ContainsFunc(h.SecurityOptions, func(option string) bool {
		return slices.Contains(strings.Split(option, ","), "name="+feature)
	})
}

func (e *engine) isPodman(ctx context.Context, h host) (bool, error) {
	if h.ContainerdCommit.ID != "" {
		return false, nil // and Docker would run three programs for its answer
	}
	version, err := e.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return false, e.failed("asking for the engine's version", err)
	}
	return slices.ContainsFunc(version.Components, func(c system.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") }), nil
}

func (e *engine) unreachable(err error) error {
	why := said{err}
	if e.tunnel != nil && e.tunnel.said.String() != "" {
		why.error = errors.New(e.tunnel.said.String())
	}
	advice := "start Docker or Podman"
	if strings.HasPrefix(why.Error(), "permission denied") { // the client keeps only the words
		advice = "join the group that owns its socket"
	}
	return provider.Errorf(provider.Unavailable, "the container engine at %s does not answer (%w); %s, or set DOCKER_HOST", e.address, why, advice)
}

// failed explains the failure of a request. err may be nil.
func (e *engine) failed(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case client.IsErrConnectionFailed(err):
		return e.unreachable(err)
	case errdefs.IsInvalidArgument(err), errdefs.IsNotFound(err), errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err):
		return fmt.Errorf("%s: %w", doing, said{err})
	}
	// That leaves 429, 5xx, conflicts with another request, and answers cut short.
	return provider.Errorf(provider.Unavailable, "%s: %w", doing, said{err})
}

// said is an error of the client, as one short line.
type said struct{ error }

func (s said) Unwrap() error { return s.error }

func (s said) Error() string {
	err := s.error
	if client.IsErrConnectionFailed(err) {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		if strings.HasPrefix(err.Error(), "Cannot connect to the Docker daemon") {
			return "no connection"
		}
	}
	return oneLine(strings.TrimPrefix(err.Error(), "Error response from daemon: "))
}

// isAbsent reports whether the engine itself says that it has no such container,
// volume or image. Any proxy on the way may answer 404.
func isAbsent(err error, kind string) bool {
	if !errdefs.IsNotFound(err) {
		return false
	}
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "no such "+kind) || strings.Contains(text, kind+" not known")
}
