package kube

import (
	"context"
	"fmt"
	"net/http"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/provider"
)

// Destroy implements [provider.Provider]. It returns when no process of the machine is left.
func (p *Provider) Destroy(ctx context.Context, ref provider.Ref) error {
	c, err := p.open(ref)
	if err != nil {
		return err
	}
	selector := labelsOf(ref).String()
	remove := func(resource string) error {
		options := &meta.DeleteOptions{PropagationPolicy: new(meta.DeletePropagationBackground)}
		return c.failed("removing "+resource, c.request(http.MethodDelete, resource).Param("labelSelector", selector).Body(options).Do(ctx).Error())
	}
	// From here on the cluster would do the rest by itself.
	if err := remove(jobs); err != nil {
		return err
	}
	if err := remove(pods); err != nil {
		return err
	}
	left, err := c.podsWith(ctx, selector)
	if err != nil {
		return err
	}
	for i := range left {
		if err := c.follow(ctx, &left[i], func(gone bool) bool { return gone }); err != nil {
			return fmt.Errorf("the node %s has not confirmed the end of the pod %s: %w", left[i].Spec.NodeName, left[i].Name, err)
		}
	}
	return remove(policies)
}
