package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/execserver"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/resident"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/policy"
)

// adoptPod builds a sandbox in the pod, since its cluster may ignore the NetworkPolicy.
func (g *guest) adoptPod(dir string) error {
	c := g.config
	if err := c.CheckDeadline(); err != nil {
		return err
	}
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return err
	}
	api := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	relies := os.Getenv(guestconfig.RelyVariable) != ""
	for _, entry := range os.Environ() {
		// Tools take these to mean that they have an account in the cluster.
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "KUBERNETES_") || name == guestconfig.RelyVariable {
			_ = os.Unsetenv(name)
		}
	}
	export(c.Policy.Env())
	online, cutOff := c.Policy.Online(), make(chan bool, 1)
	go func() { cutOff <- online || isCutOff(api) }()

	g.inPod = true
	err := g.sandboxPod(dir, online)
	clusterHolds := <-cutOff
	unfit, isUnfit := errors.AsType[*sandbox.UnenforceableError](err)
	switch {
	case isUnfit && !clusterHolds && !becomesCutOff(api):
		return fmt.Errorf("%w: nothing would keep commands off the network, since the cluster does not enforce the pod's NetworkPolicy, and %s; "+
			"use a network plugin that does, or another RuntimeClass, or --net host", errors.ErrUnsupported, unfit.Reason)
	case isUnfit && !online && !relies:
		// The API server may be out of reach for another reason.
		return fmt.Errorf("%w: only the pod's NetworkPolicy would keep commands off the network, since %s, and berth cannot prove that the cluster enforces it; "+
			"if you know that it does, add --set rely_on_network_policy=true", errors.ErrUnsupported, unfit.Reason)
	case isUnfit:
		if g.podLacks = []string{"berth's own sandbox in the pod (" + unfit.Reason + ")"}; !online {
			g.podLacks[0] += ", so only the cluster's NetworkPolicy keeps commands off the network"
		}
		err = g.shield(dir)
	case !clusterHolds:
		g.podLacks = []string{"a NetworkPolicy that the cluster enforces, so only berth's own sandbox keeps commands off the network"}
	}
	if err != nil {
		return err
	}
	if gap := g.report().Partial(); gap != "" && c.Policy.Strict() {
		return errors.Join(fmt.Errorf("%w: --strict refuses %s", errors.ErrUnsupported, gap), g.server.Close())
	}
	if gap := (sandbox.Report{Tier: sandbox.Container, Missing: g.podLacks}).Partial(); gap != "" {
		g.notices.add(gap)
	}
	return nil
}

// sandboxPod lets commands write all that the pod's user can, but for the guest's directory.
func (g *guest) sandboxPod(dir string, online bool) (err error) {
	ceiling := policy.Policy{Rules: []policy.Rule{{Path: "/", Access: policy.Read}}, Env: os.Environ()}
	if online {
		ceiling.Network = policy.HostNetwork
	}
	writable := []string{"/dev/shm"}
	entries, _ := os.ReadDir("/")
	for _, e := range entries {
		if path := "/" + e.Name(); e.IsDir() && !slices.Contains([]string{dir, "/dev", "/proc", "/sys"}, path) {
			writable = append(writable, path)
		}
	}
	for _, path := range writable {
		ceiling.Rules = append(ceiling.Rules, policy.Rule{Path: path, Access: policy.Write, IfMissing: policy.Skip})
	}
	o := g.serverOptions(g.config.Dir)
	o.Policy, o.Enclosed, o.RunsSelf, o.TempDir = &ceiling, true, true, filepath.Join(dir, resident.TempDir)
	if err := os.MkdirAll(o.TempDir, 0o700); err != nil {
		return err
	}
	if o.Inlet, err = g.prepareDoors(filepath.Join(dir, "state")); err != nil {
		return err
	}
	g.server, err = execserver.New(context.Background(), o)
	return err
}

// probeLimit is far above the time to reach the API server from inside its cluster.
const probeLimit = 500 * time.Millisecond

// isCutOff reports whether the pod cannot connect to the one server that every cluster has.
func isCutOff(api string) bool {
	if host, _, _ := net.SplitHostPort(api); net.ParseIP(host) == nil {
		return false
	}
	conn, err := net.DialTimeout("tcp", api, probeLimit)
	if err == nil {
		_ = conn.Close()
	}
	return err != nil
}

// becomesCutOff allows for a network plugin that applies policies after a pod has started.
func becomesCutOff(api string) bool {
	for range 10 {
		if time.Sleep(probeLimit); isCutOff(api) {
			return true
		}
	}
	return false
}
