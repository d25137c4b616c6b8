package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-sh/berth/provider"
)

// errStarted ends the wait for a status, which the kubelet sends up to a second after the event.
var errStarted = errors.New("the container has started")

// awaitStart returns when a container of a new pod runs, or as soon as it is plain that it will not.
func (c *cluster) awaitStart(ctx context.Context, d *draft, pod *core.Pod, container string) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var warning atomic.Pointer[string]
	warning.Store(new("the cluster gives no reason"))
	limit := d.nodeWait + startLimit
	defer time.AfterFunc(limit, func() { end(startFailed("after %v, %s", limit, *warning.Load())) }).Stop()
	go c.heedEvents(ctx, d, string(pod.UID), container, &warning, end)

	var outcome error
	var nodeTimer *time.Timer
	err := c.follow(ctx, pod, func(gone bool) bool {
		if why := unschedulable(pod); why != "" && nodeTimer == nil {
			nodeTimer = time.AfterFunc(d.nodeWait, func() { end(startFailed("no node can take it: %s", why)) })
		} else if why == "" && nodeTimer != nil {
			nodeTimer.Stop()
			nodeTimer = nil
		}
		if why := whyOver(pod, gone); why != "" {
			outcome = startFailed("%s", why)
		} else {
			outcome = whyNotStarted(statusOf(pod, container))
		}
		return outcome != nil || statusOf(pod, container).State.Running != nil
	})
	if nodeTimer != nil {
		nodeTimer.Stop()
	}
	if errors.Is(err, errStarted) {
		return nil
	}
	return errors.Join(err, outcome)
}

func startFailed(format string, args ...any) error {
	return provider.Errorf(provider.StartFailed, "the pod did not start: %s", fmt.Sprintf(format, args...))
}

// heedEvents is for what a pod's status does not show, or not yet. It does without if it may not read them.
func (c *cluster) heedEvents(ctx context.Context, d *draft, uid, container string, warning *atomic.Pointer[string], end func(error)) {
	told := map[string]bool{}
	_ = c.watch(ctx, c.request(http.MethodGet, events).Param("fieldSelector", "involvedObject.uid="+uid), func(e watch.Event) bool {
		event, ok := e.Object.(*core.Event)
		if ok && event.Reason == "Started" && strings.HasSuffix(event.InvolvedObject.FieldPath, "{"+container+"}") {
			end(errStarted)
		}
		if !ok || event.Type != core.EventTypeWarning && event.Reason != "Pulling" {
			return false
		}
		if warning.Store(&event.Message); !told[event.Message] {
			told[event.Message] = true
			d.Progress(event.Message)
		}
		// Other failures to make it, as for want of an address, may pass.
		if event.Reason == "FailedCreatePodSandBox" && strings.Contains(event.Message, "runtime") {
			end(startFailed("%s", event.Message))
		}
		return false
	})
}

func unschedulable(pod *core.Pod) string {
	if pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" { // the scheduler is making room on the second
		return ""
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == core.PodScheduled && c.Status == core.ConditionFalse && c.Reason == core.PodReasonUnschedulable {
			return c.Message
		}
	}
	return ""
}

var errNoShell = errors.New("its image has no sh")

// whyNotStarted is nil for a container that runs for the first time, or may yet.
func whyNotStarted(s core.ContainerStatus) error {
	if end := lastEnd(s); end != nil {
		if s.Name == mainContainer && strings.Contains(end.Message, `"sh"`) && strings.Contains(end.Message, "not found") {
			return errNoShell
		}
		return startFailed("%s", describeEnd(end))
	}
	switch w := s.State.Waiting; {
	case w == nil || w.Reason == "" || w.Reason == "ContainerCreating" || w.Reason == "PodInitializing":
		return nil
	case strings.Contains(w.Message, "pull QPS exceeded"): // the kubelet's own limit, in a burst of pods
		return nil
	case strings.Contains(w.Reason, "Image"):
		return provider.Errorf(provider.ImageMissing, "the pod cannot get the image %s: %s: %s", s.Image, w.Reason, w.Message)
	case s.Name == mainContainer && strings.Contains(w.Message, "executable") && strings.Contains(w.Message, "sh"):
		return errNoShell
	default:
		return startFailed("%s: %s", w.Reason, w.Message)
	}
}
