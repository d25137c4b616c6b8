package kube

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	batch "k8s.io/api/batch/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/provider"
)

// clockSlack allows for another computer's clock, and for a machine that is being made.
const clockSlack = 10 * time.Minute

// List implements [provider.Provider]. A pod that has ended has no files, and so is no machine.
func (p *Provider) List(ctx context.Context, installation string, s provider.Settings) ([]provider.Found, error) {
	if err := checkLabel(installation); err != nil {
		return nil, err
	}
	found, err := p.find(ctx, s, labels.Set{labelManager: "berth", labelInstallation: installation})
	return slices.DeleteFunc(found, func(f provider.Found) bool { return f.Over != "" }), err
}

// Survey implements [provider.Surveyor].
func (p *Provider) Survey(ctx context.Context, s provider.Settings) ([]provider.Found, error) {
	return p.find(ctx, s, labels.Set{labelManager: "berth"})
}

func (p *Provider) find(ctx context.Context, s provider.Settings, selector labels.Set) ([]provider.Found, error) {
	c, err := p.cluster(s)
	if err != nil {
		return nil, err
	}
	var timers batch.JobList
	if err := c.request(http.MethodGet, jobs).Param("labelSelector", selector.String()).Do(ctx).Into(&timers); err != nil {
		return nil, c.failed("listing jobs", err)
	}
	found, err := c.podsWith(ctx, selector.String())
	if err != nil {
		return nil, err
	}
	machines := map[string]provider.Found{}
	note := func(m meta.ObjectMeta, running bool, over string) {
		f := provider.Found{
			Installation: m.Labels[labelInstallation], ID: m.Labels[labelID], Running: running && over == "", Over: over,
			Name: m.Annotations[noteName], Host: m.Annotations[noteHost], OwnDir: m.Annotations[noteOwnDir] == "true",
		}
		if end, err := time.Parse(time.RFC3339, m.Annotations[noteEnd]); err == nil && time.Since(end) > clockSlack {
			f.Running, f.Over = false, "its time to live has ended"
		}
		if checkLabel(f.Installation, f.ID) == nil {
			machines[f.Installation+" "+f.ID] = f
		}
	}
	for _, timer := range timers.Items {
		over := ""
		if time.Since(timer.CreationTimestamp.Time) > clockSlack {
			over = "it has no pod"
		}
		note(timer.ObjectMeta, false, over)
	}
	for _, pod := range found {
		note(pod.ObjectMeta, pod.Annotations[noteStopped] != "true" && statusOf(&pod, mainContainer).State.Running != nil, whyOver(&pod, false))
	}
	return slices.Collect(maps.Values(machines)), nil
}
