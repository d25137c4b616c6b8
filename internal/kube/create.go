package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// Create implements [provider.Provider].
func (p *Provider) Create(ctx context.Context, spec provider.Spec) (provider.Created, error) {
	d, err := newDraft(spec)
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	c, err := p.open(spec.Ref)
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	timer := d.timer()
	if err := c.create(ctx, jobs, timer); isRefusal(err) {
		return provider.Created{}, provider.NothingMade(err)
	} else if err != nil {
		return provider.Created{}, err
	}
	pod, err := c.launch(ctx, d, timer, false)
	if errors.Is(err, errNoShell) {
		d.Progress(d.image + " has no sh, so " + d.loaderImage + " brings berth into the pod")
		// Nothing has run in it, so there is nothing to wait for.
		err = c.failed("removing a pod", c.request(http.MethodDelete, pods).Name(pod.Name).Body(&meta.DeleteOptions{GracePeriodSeconds: new(int64(0))}).Do(ctx).Error())
		if err == nil {
			pod, err = c.launch(ctx, d, timer, true)
		}
	}
	return provider.Created{Handle: c.namespace + "/" + pod.Name, ExpiresAt: d.expires}, err
}

// minMemory holds berth's own processes. With less, a pod thrashes for a minute before it is killed.
const minMemory = 64 << 20

func newDraft(spec provider.Spec) (d *draft, err error) {
	if setting := unenforceable(spec.Policy); setting != "" {
		return nil, fmt.Errorf("%w: %s", errors.ErrUnsupported, setting)
	}
	d = &draft{Spec: spec, online: spec.Policy.Network != nil && *spec.Policy.Network == policy.HostNetwork, expires: spec.Deadline}
	if d.shape, err = shapeOf(spec.Settings); err != nil {
		return nil, err
	}
	if limit := d.resources(spec.Policy.Memory).Limits[core.ResourceMemory]; limit.Value() < minMemory {
		return nil, invalid("a pod needs at least 64Mi of memory, and its limit is %s", &limit)
	}
	if d.expires.IsZero() {
		d.expires = time.Now().Add(d.lifetime)
	}
	if d.end = d.expires; spec.Settings.OwnDir {
		d.end = d.end.Add(d.graceFor)
	}
	return d, nil
}

func unenforceable(s policy.Settings) string {
	const noFiles = "a pod has none of your files, so it takes no "
	switch {
	case len(s.Write) > 0:
		return noFiles + "--write"
	case len(s.Read) > 0:
		return noFiles + "--read"
	case len(s.Deny) > 0:
		return noFiles + "--deny"
	case s.ReadOnly != nil && *s.ReadOnly:
		return noFiles + "--read-only"
	case s.Pids != 0:
		return "only a kubelet's podPidsLimit can limit a pod's processes; drop --pids"
	}
	return ""
}

// create fills in what the server adds to an object.
func (c *cluster) create(ctx context.Context, resource string, object runtime.Object) error {
	return c.failed("creating "+resource, c.request(http.MethodPost, resource).Body(object).Do(ctx).Into(object))
}

// launch makes a pod, and returns it once the guest is in it.
func (c *cluster) launch(ctx context.Context, d *draft, timer *batch.Job, withLoader bool) (*core.Pod, error) {
	pod, receiver := d.pod(timer, withLoader), mainContainer
	if withLoader {
		receiver = loaderContainer
	}
	if err := c.create(ctx, pods, pod); err != nil {
		return pod, err
	}
	if err := c.create(ctx, policies, d.networkPolicy(pod)); err != nil {
		return pod, err
	}
	if err := c.awaitStart(ctx, d, pod, receiver); err != nil {
		return pod, err
	}
	if err := c.upload(ctx, d, pod, receiver); err != nil || !withLoader {
		return pod, err
	}
	return pod, c.awaitStart(ctx, d, pod, mainContainer)
}
