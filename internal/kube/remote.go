package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/provider"
)

// remote is the stdin and stdout of a process in a pod.
type remote struct {
	stdin  *io.PipeWriter
	stdout *io.PipeReader
	cancel context.CancelFunc
	// err is set before done is closed.
	done chan struct{}
	err  error
}

// run starts argv in a container or, if that is nil, joins the container's own process.
func (c *cluster) run(pod *core.Pod, container string, argv []string) *remote {
	stdin, toStdin := io.Pipe()
	stdout, toStdout := io.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	r := &remote{stdin: toStdin, stdout: stdout, cancel: cancel, done: make(chan struct{})}
	name := pod.Name
	go func() {
		var stderr tail
		err := c.stream(ctx, name, container, argv, remotecommand.StreamOptions{Stdin: stdin, Stdout: toStdout, Stderr: &stderr})
		if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
			r.err = provider.Errorf(provider.StartFailed, "%s", strings.TrimSuffix("berth in the pod ended with code "+strconv.Itoa(exit.Code)+": "+stderr.String(), ": "))
		} else if said := stderr.String(); said != "" {
			r.err = provider.Errorf(provider.StartFailed, "in the pod: %s", said)
		} else {
			r.err = c.failed("reaching the pod", err)
		}
		close(r.done)
		_, _ = stdin.Close(), toStdout.Close()
	}()
	return r
}

func (c *cluster) stream(ctx context.Context, pod, container string, argv []string, streams remotecommand.StreamOptions) error {
	way := "exec"
	if argv == nil {
		way = "attach"
	}
	request := c.request(http.MethodPost, pods).Name(pod).SubResource(way).Param("container", container).Param("stdin", "true").Param("stdout", "true").Param("stderr", "true")
	for _, arg := range argv {
		request.Param("command", arg)
	}
	for attempt := 0; ; attempt++ {
		e, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, request.URL().String())
		if err == nil {
			err = e.StreamWithContext(ctx, streams)
		}
		refusal, refused := errors.AsType[*httpstream.UpgradeFailureError](err)
		if refused && isThrottled(refusal.Cause) {
			if pause(ctx, attempt, 0) {
				continue
			}
			return refusal.Cause
		}
		if !refused && !httpstream.IsHTTPSProxyError(err) {
			return err
		}
		// Before Kubernetes 1.30, and behind some proxies, there is only SPDY.
		if e, err = remotecommand.NewSPDYExecutor(c.config, http.MethodPost, request.URL()); err != nil {
			return err
		}
		return e.StreamWithContext(ctx, streams)
	}
}

func isThrottled(err error) bool {
	return apierrors.IsTooManyRequests(err) || err != nil && strings.Contains(err.Error(), "429 Too Many Requests")
}

func (r *remote) Read(data []byte) (int, error)  { return r.stdout.Read(data) }
func (r *remote) Write(data []byte) (int, error) { return r.stdin.Write(data) }

// hangUp reports whether the connection had ended by itself.
func (r *remote) hangUp() (hadEnded bool) {
	select {
	case <-r.done:
		hadEnded = true
	default:
	}
	r.cancel()
	_, _ = r.stdin.Close(), r.stdout.Close()
	return hadEnded
}

// tail is the end of a stream.
type tail struct{ clip.Tail }

func (t *tail) String() string { return strings.TrimSpace(t.Last(1000)) }
