package kube

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/provider"
)

const (
	// defaultImage has git, which a checkout needs, and a compiler.
	defaultImage = "buildpack-deps:trixie"
	// workVolume is root's, which git and tar mind. So a machine works in a directory below it.
	workVolume = "/workspace"
	defaultDir = workVolume + "/project"
	// maxNodeWait keeps the wait within the time that berth allows the plugin.
	maxNodeWait = 15 * time.Minute
)

var defaults = map[string]string{
	"loader_image": "busybox:stable", "user": "1000", "rely_on_network_policy": "false", "wait_for_node": "0s", "lifetime": "24h", "grace": "24h",
	"cpu_request": "100m", "cpu_limit": "2", "memory_request": "256Mi", "memory_limit": "4Gi", "disk_request": "128Mi", "disk_limit": "20Gi",
}

// shape is what the settings say of a pod.
type shape struct {
	image, loaderImage           string
	pullPolicy                   core.PullPolicy
	pullSecrets                  []core.LocalObjectReference
	runtimeClass                 *string
	nodeSelector                 labels.Set
	user                         int64
	reliesOnPolicy               bool
	requests, limits             core.ResourceList
	nodeWait, lifetime, graceFor time.Duration
}

func invalid(format string, args ...any) error {
	return provider.Errorf(provider.InvalidSettings, format, args...)
}

// Prepare implements [provider.Provider]. It records the cluster, so that a later change of
// the current context does not lose a machine.
func (*Provider) Prepare(s provider.Settings) (provider.Settings, error) {
	if err := s.Validate(); err != nil {
		return s, err
	}
	if s.Host != "" || s.User != "" || s.Port != 0 || s.SSHConfig != "" || s.KnownHosts != "" || s.Unconfined || s.Bare || s.Engine != "" || s.Container != "" || len(s.Private) > 0 {
		return s, invalid("a pod takes none of the settings for SSH and Docker but --image; `berth doctor --provider kubernetes` lists its own")
	}
	dir := path.Clean(cmp.Or(s.Dir, defaultDir))
	if !path.IsAbs(dir) {
		dir = path.Join(workVolume, dir)
	}
	if !fspath.Below(dir, workVolume) || s.Dir == "." {
		return s, invalid("%q cannot be a pod's directory: want a path below %s. A pod has none of your files, which --checkout or `berth cp` bring", s.Dir, workVolume)
	}
	extra := map[string]string{}
	maps.Copy(extra, s.Extra)
	if s.Dir, s.Image, s.Extra = dir, cmp.Or(s.Image, extra["image"]), extra; s.Image == "" && s.Desktop {
		return s, invalid("a desktop in a pod needs --image, with Xvfb and a window manager in it")
	}
	s.Image = cmp.Or(s.Image, defaultImage)
	delete(extra, "image")
	if _, err := shapeOf(s); err != nil {
		return s, err
	}
	return s, locate(extra)
}

// reading collects the first fault among settings.
type reading struct {
	values map[string]string
	err    error
}

func (r *reading) text(key string) string {
	return strings.TrimSpace(cmp.Or(r.values[key], defaults[key]))
}

func (r *reading) want(ok bool, key, what string) {
	if !ok && r.err == nil {
		r.err = invalid("%s: want %s, not %q", key, what, r.text(key))
	}
}

func (r *reading) duration(key string, least, most time.Duration) time.Duration {
	d, err := time.ParseDuration(r.text(key))
	r.want(err == nil && least <= d && d <= most, key, fmt.Sprintf("a duration from %v to %v, such as 10m", least, most))
	return d
}

func (r *reading) quantity(key, example string, least int64) resource.Quantity {
	q, err := resource.ParseQuantity(r.text(key))
	r.want(err == nil && q.Sign() > 0 && q.Value() >= least, key, "an amount such as "+example)
	return q
}

func shapeOf(s provider.Settings) (shape, error) {
	const year = 365 * 24 * time.Hour
	r := &reading{values: s.Extra}
	sh := shape{
		image: s.Image, loaderImage: r.text("loader_image"), pullPolicy: core.PullPolicy(r.text("pull_policy")), requests: core.ResourceList{}, limits: core.ResourceList{},
		nodeWait: r.duration("wait_for_node", 0, maxNodeWait), lifetime: r.duration("lifetime", time.Second, year), graceFor: r.duration("grace", 0, year),
	}
	r.want(slices.Contains([]core.PullPolicy{"", core.PullAlways, core.PullIfNotPresent, core.PullNever}, sh.pullPolicy), "pull_policy", "Always, IfNotPresent or Never")
	for name := range strings.FieldsFuncSeq(r.text("pull_secrets"), func(c rune) bool { return c == ',' || c == ' ' }) {
		sh.pullSecrets = append(sh.pullSecrets, core.LocalObjectReference{Name: name})
	}
	if class := r.text("runtime_class"); class != "" {
		sh.runtimeClass = &class
	}
	selector, err := labels.ConvertSelectorToLabelsMap(r.text("node_selector"))
	r.want(err == nil, "node_selector", "labels such as pool=agents,disk=ssd")
	sh.nodeSelector = labels.Merge(labels.Set{core.LabelOSStable: "linux"}, selector)
	sh.reliesOnPolicy, err = strconv.ParseBool(r.text("rely_on_network_policy"))
	r.want(err == nil, "rely_on_network_policy", "true or false")
	sh.user, err = strconv.ParseInt(r.text("user"), 10, 32)
	r.want(err == nil && sh.user > 0, "user", "a number above zero, since a pod does not run as root")
	for _, kind := range []struct {
		name         core.ResourceName
		key, example string
		least        int64 // which catches 512m for 512Mi
	}{{core.ResourceCPU, "cpu", "500m or 2", 0}, {core.ResourceMemory, "memory", "512Mi or 2Gi", 1 << 20}, {core.ResourceEphemeralStorage, "disk", "10Gi", 1 << 20}} {
		sh.requests[kind.name], sh.limits[kind.name] = r.quantity(kind.key+"_request", kind.example, kind.least), r.quantity(kind.key+"_limit", kind.example, kind.least)
	}
	return sh, r.err
}

// resources gives no request above its limit, which the cluster would refuse.
func (sh shape) resources(memory int64) core.ResourceRequirements {
	r := core.ResourceRequirements{Requests: sh.requests.DeepCopy(), Limits: sh.limits.DeepCopy()}
	if memory > 0 {
		r.Limits[core.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
	}
	for name, limit := range r.Limits {
		if limit.Cmp(r.Requests[name]) < 0 {
			r.Requests[name] = limit
		}
	}
	return r
}
