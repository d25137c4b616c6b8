package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/system"

	"github.com/berth-sh/berth/internal/engineapi"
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
	*engineapi.Client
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
	endpoint := engineapi.Endpoint{Address: s.Engine, TLS: config}
	if u, err := url.Parse(s.Engine); err == nil && u.Scheme == "ssh" {
		e.tunnel = newSSHTunnel(u, unattended)
		endpoint.Dial = e.tunnel.dial
	}
	if e.Client, err = engineapi.New(endpoint); err != nil {
		return nil, invalid("the engine at %s: %w", s.Engine, err)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := e.Negotiate(ctx); err != nil {
		e.Close()
		return nil, e.unreachable(err)
	}
	return e, nil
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
	info, err := e.Info(ctx)
	if err != nil {
		return host{}, e.unreachable(err)
	}
	h := host{Info: info}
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
	version, err := e.Version(ctx)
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
	if errors.Is(err, fs.ErrPermission) {
		advice = "join the group that owns its socket"
	}
	return provider.Errorf(provider.Unavailable, "the container engine at %s does not answer (%w); %s, or set DOCKER_HOST", e.address, why, advice)
}

// failed explains the failure of a request. err may be nil.
func (e *engine) failed(doing string, err error) error {
	switch _, lost := errors.AsType[*engineapi.LostError](err); {
	case err == nil:
		return nil
	case lost:
		return e.unreachable(err)
	case engineapi.IsFinal(err):
		return fmt.Errorf("%s: %w", doing, said{err})
	}
	// That leaves 429, 5xx, conflicts with another request, and answers cut short.
	return provider.Errorf(provider.Unavailable, "%s: %w", doing, said{err})
}

// said is an error of the client, as one short line.
type said struct{ error }

func (s said) Unwrap() error { return s.error }

func (s said) Error() string { return oneLine(s.error.Error()) }

// isAbsent reports whether the engine itself says that it has no such container,
// volume or image. Any proxy on the way may answer 404.
func isAbsent(err error, kind string) bool {
	if !engineapi.IsNotFound(err) {
		return false
	}
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "no such "+kind) || strings.Contains(text, kind+" not known")
}
