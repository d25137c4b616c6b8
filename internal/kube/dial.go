package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/provider"
)

const (
	// restartLimit is how long a call waits for the kubelet to start a container again.
	restartLimit = 25 * time.Second
	// reasonLimit is how long after a connection the cluster may learn that its container has ended.
	reasonLimit = 5 * time.Second
)

// Dial implements [provider.Provider].
func (p *Provider) Dial(ctx context.Context, ref provider.Ref) (io.ReadWriteCloser, error) {
	c, pod, err := p.running(ctx, ref)
	if err == nil {
		err = c.noteStopped(ctx, pod, false)
	}
	if err != nil {
		return nil, err
	}
	r := c.run(pod, mainContainer, provider.AttachArgs(guestDir))
	return connection{r, sync.OnceValue(func() error {
		if !r.hangUp() {
			return nil
		}
		if r.err == nil {
			// The guest has hung up, as it does when it is stopped, but also when the pod is evicted.
			return c.whyLeaving(ref)
		}
		return cmp.Or(c.whyEnded(context.Background(), pod, mainContainer), r.err)
	})}, nil
}

type connection struct {
	*remote
	close func() error
}

func (c connection) Close() error { return c.close() }

func gone(pod *core.Pod, why string) error {
	return provider.Errorf(provider.Gone, "the pod %s/%s has ended, with its files: %s", pod.Namespace, pod.Name, why)
}

// running returns a machine's pod once its container runs.
func (p *Provider) running(ctx context.Context, ref provider.Ref) (*cluster, *core.Pod, error) {
	c, err := p.open(ref)
	if err != nil {
		return nil, nil, err
	}
	pod, err := c.podOf(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, restartLimit)
	defer cancel()
	over := ""
	err = c.follow(waiting, pod, func(gone bool) bool {
		over = whyOver(pod, gone)
		return over != "" || statusOf(pod, mainContainer).State.Running != nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		why := "the kubelet has yet to start the machine again"
		if end := lastEnd(statusOf(pod, mainContainer)); end != nil {
			why += "; " + describeEnd(end)
		}
		err = provider.Errorf(provider.Unavailable, "%s", why)
	} else if over != "" {
		err = gone(pod, over)
	}
	return c, pod, err
}

// whyEnded returns nil unless a container that was running in pod has ended, or is about to.
func (c *cluster) whyEnded(ctx context.Context, pod *core.Pod, container string) (why error) {
	ctx, cancel := context.WithTimeout(ctx, reasonLimit)
	defer cancel()
	restarts := statusOf(pod, container).RestartCount
	_ = c.follow(ctx, pod, func(isGone bool) bool {
		s := statusOf(pod, container)
		if over := whyOver(pod, isGone); over != "" {
			why = gone(pod, over)
		} else if end := lastEnd(s); end != nil && (s.State.Running == nil || s.RestartCount > restarts) {
			why = provider.Errorf(provider.Unavailable, "%s", describeEnd(end))
		}
		return why != nil
	})
	return why
}

// whyLeaving is whyEnded for a guest that has ended in good order.
func (c *cluster) whyLeaving(ref provider.Ref) error {
	ctx, cancel := context.WithTimeout(context.Background(), reasonLimit)
	defer cancel()
	pod, err := c.podOf(ctx, ref)
	if errors.Is(err, provider.Gone) {
		return err
	}
	over := ""
	if err == nil {
		_ = c.follow(ctx, pod, func(isGone bool) bool {
			over = whyOver(pod, isGone)
			return over != "" || pod.Annotations[noteStopped] == "true"
		})
	}
	if over != "" {
		return gone(pod, over)
	}
	return provider.Errorf(provider.Unavailable, "the machine was stopped")
}

// noteStopped is only for `berth ls`, since a stopped machine's pod runs on.
func (c *cluster) noteStopped(ctx context.Context, pod *core.Pod, stopped bool) error {
	if (pod.Annotations[noteStopped] == "true") == stopped {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%t"}}}`, noteStopped, stopped)
	request := c.request(http.MethodPatch, pods).Name(pod.Name).SetHeader("Content-Type", string(types.MergePatchType))
	return c.failed("annotating the pod", request.Body(patch).Do(ctx).Error())
}

// Stop implements [provider.Provider]. The pod stays, since the files would end with it.
func (p *Provider) Stop(ctx context.Context, ref provider.Ref) error {
	c, pod, err := p.running(ctx, ref)
	if err != nil {
		return err
	}
	r := c.run(pod, mainContainer, []string{guestDir + "/berth", provider.GuestFlag, guestconfig.HaltRole})
	defer r.hangUp()
	select {
	case <-r.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if r.err != nil {
		return cmp.Or(c.whyEnded(ctx, pod, mainContainer), r.err)
	}
	return c.noteStopped(ctx, pod, true)
}
