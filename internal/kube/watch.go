package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/provider"
)

// follow shows see each state of a pod, from the one in pod on, and returns once see is done.
// It leaves the last one in pod. For a pod that has been removed, gone is set.
func (c *cluster) follow(ctx context.Context, pod *core.Pod, see func(gone bool) (done bool)) error {
	for attempt := 0; !see(false); attempt++ {
		done, gone, began := false, false, time.Now()
		request := c.request(http.MethodGet, pods).Param("fieldSelector", "metadata.name="+pod.Name).Param("resourceVersion", pod.ResourceVersion)
		err := c.watch(ctx, request, func(e watch.Event) bool {
			if now, ok := e.Object.(*core.Pod); ok && now.UID == pod.UID {
				*pod, gone, attempt = *now, e.Type == watch.Deleted, 0
				done = see(gone)
			}
			return done || gone
		})
		if err == nil && time.Since(began) > lastPause {
			attempt = 0 // servers and proxies end a quiet watch
		}
		switch {
		case done || gone:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !errors.Is(err, provider.Unavailable) && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err):
			return err
		case !pause(ctx, attempt, 0):
			return cmp.Or[error](context.Cause(ctx), err, provider.Errorf(provider.Unavailable, "the cluster at %s keeps ending the watch on a pod", c.server))
		}
		// The watch has ended, and may have missed something. Only a list has a version that is still to be had.
		var list core.PodList
		if c.request(http.MethodGet, pods).Param("fieldSelector", "metadata.name="+pod.Name).Do(ctx).Into(&list) != nil {
			continue
		}
		if len(list.Items) == 0 || list.Items[0].UID != pod.UID {
			see(true)
			return nil
		}
		*pod = list.Items[0]
		pod.ResourceVersion = list.ResourceVersion
	}
	return nil
}

// watch returns when see is done, or the server has ended the watch.
func (c *cluster) watch(ctx context.Context, request *rest.Request, see func(watch.Event) (done bool)) error {
	w, err := request.Param("watch", "true").Watch(ctx)
	if err != nil {
		return c.failed("watching", err)
	}
	defer w.Stop()
	for e := range w.ResultChan() {
		if e.Type == watch.Error {
			return c.failed("watching", apierrors.FromObject(e.Object))
		}
		if see(e) {
			break
		}
	}
	return nil
}

// podsWith lists pods by their labels, each with a version from which it can be followed.
func (c *cluster) podsWith(ctx context.Context, selector string) ([]core.Pod, error) {
	var list core.PodList
	err := c.request(http.MethodGet, pods).Param("labelSelector", selector).Do(ctx).Into(&list)
	for i := range list.Items {
		list.Items[i].ResourceVersion = list.ResourceVersion
	}
	return list.Items, c.failed("listing pods", err)
}

// podOf returns the pod of a machine that has been made, whatever state it is in.
func (c *cluster) podOf(ctx context.Context, ref provider.Ref) (*core.Pod, error) {
	found, err := c.podsWith(ctx, labelsOf(ref).String())
	for i, pod := range found {
		if c.namespace+"/"+pod.Name == ref.Handle {
			return &found[i], nil
		}
	}
	if err == nil {
		err = provider.Errorf(provider.Gone, "the cluster no longer has the pod %s", ref.Handle)
	}
	return nil, err
}
