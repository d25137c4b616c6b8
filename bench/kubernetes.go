package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
)

// cluster is a private one, and a program that has machines there.
type cluster struct {
	*world
	*testhost.Kubernetes
	project string
	caller  *berth.Fleet
	env     berth.Environment
}

func (w *world) startCluster() (c *cluster, err error) {
	c = &cluster{world: w}
	if c.project, err = w.repository("small", 100); err != nil {
		return nil, err
	}
	if err := w.build("berth-provider-kubernetes"); err != nil {
		return nil, err
	}
	if c.Kubernetes, err = testhost.StartKubernetes(); err != nil {
		return nil, err
	}
	w.later(c.Close)
	c.env = berth.Environment{Provider: "kubernetes", Settings: provider.Settings{
		Image: testhost.PodImage, Extra: map[string]string{"kubeconfig": c.Config, "cpu_request": "10m"},
	}}
	c.caller, err = w.fleet(berth.FleetOptions{Guest: w.berth, Notify: func(string) {}})
	return c, err
}

func (c *cluster) kubectl(args ...string) error {
	_, err := c.Run(args...)
	return err
}

func pods(w *world) ([]race, error) {
	c, err := w.startCluster()
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	m, err := c.caller.Up(ctx, "pod", c.env)
	if err != nil {
		return nil, err
	}
	w.later(func() error { return errors.Join(m.Close(), c.caller.Remove(ctx, "pod")) })
	machines, err := c.caller.List(ctx)
	if err != nil {
		return nil, err
	}
	sdk := timed("SDK", func() error { return m.Command(ctx, "true").Run() })
	peer := timed("kubectl exec", func() error { return c.kubectl("exec", path.Base(machines[0].Handle), "--", "true") })
	fresh := entry{"berth up", func() (float64, error) {
		took, err := w.command("", c.project, w.berth, "up", "fresh", "--provider", "kubernetes", "--image", testhost.PodImage, "--set", "kubeconfig="+c.Config).measure()
		return took, errors.Join(err, w.run(c.project, w.berth, "rm", "fresh"))
	}}
	bare := entry{"kubectl run, and wait", func() (float64, error) {
		took, err := timed("", func() error {
			return errors.Join(c.kubectl("run", "bare", "--image", testhost.PodImage), c.kubectl("wait", "--for=condition=Ready", "pod/bare"))
		}).measure()
		return took, errors.Join(err, c.kubectl("delete", "pod", "bare", "--grace-period=1"))
	}}
	return append([]race{{
		title: "true in a pod", rounds: 100,
		entries: []entry{sdk, peer, w.command("berth exec", c.project, w.berth, "exec", "pod", "--", "true")},
		ratios:  []ratio{{of: peer.name, to: sdk.name, atLeast: 20}},
	}, {
		title: "a new pod", rounds: 21,
		entries: []entry{fresh, bare},
		ratios:  []ratio{{of: fresh.name, to: bare.name, atMost: 1.5}},
	}}, c.costs()...), nil
}

// crowd is how many machines the costs are an average of.
const crowd = 20

// gather acquires a crowd at once.
func (c *cluster) gather() (release func() error, _ error) {
	each := func(work func(i int) error) error {
		errs := make([]error, crowd)
		var working sync.WaitGroup
		for i := range crowd {
			working.Go(func() { errs[i] = work(i) })
		}
		working.Wait()
		return errors.Join(errs...)
	}
	ctx, leases := context.Background(), make([]*berth.Lease, crowd)
	err := each(func(i int) (err error) {
		if leases[i], err = c.caller.Acquire(ctx, c.env, berth.Claim{Run: fmt.Sprint(i)}); err != nil {
			return err
		}
		return leases[i].Machine.Command(ctx, "true").Run()
	})
	return func() error { return each(func(i int) error { return leases[i].Release(ctx) }) }, err
}
