// Package doctor finds out what this host enforces, by building sandboxes on it.
package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/berth-sh/berth/internal/desk"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/policy"
)

// The levels of enforcement.
const (
	Full    = "full"
	Partial = "partial"
	None    = "none"
)

// unavailable stands for a tier or a limiter that this host does not have.
const unavailable = "none"

// Diagnosis is what the host can do. It is the output of `berth doctor --json`.
type Diagnosis struct {
	// Enforcement is Full, Partial or None, for the default policy.
	Enforcement string       `json:"enforcement"`
	Tier        sandbox.Tier `json:"tier"`
	Kernel      string       `json:"kernel"`
	// Landlock is the version in use. Zero means none.
	Landlock int `json:"landlock"`
	// Problem is why the strongest tier cannot be used.
	Problem string `json:"problem,omitempty"`
	// Overlays says whether tools see the host's caches in place.
	Overlays bool `json:"overlays"`
	// Memory and Pids say what would hold each limit.
	Memory  sandbox.Limiter `json:"memory_limit"`
	Pids    sandbox.Limiter `json:"pids_limit"`
	Missing []string        `json:"missing"`
	Desktop Desktop         `json:"desktop"`
	Cures   []Cure          `json:"cures"`
}

// Desktop says whether a local or SSH machine on this host can have one.
type Desktop struct {
	Available bool `json:"available"`
	// Trees says whether it would have accessibility trees too.
	Trees bool `json:"trees"`
	// Packages are those to install, as Debian calls them.
	Packages []string `json:"packages"`
}

func examineDesktop(tier sandbox.Tier) Desktop {
	forDesktop, forTrees := desk.Lacking()
	available := tier == sandbox.Namespaces && len(forDesktop) == 0
	return Desktop{Available: available, Trees: available && len(forTrees) == 0, Packages: append(append([]string{}, forDesktop...), forTrees...)}
}

// Examine diagnoses this host. It depends on no project and no settings.
func Examine(ctx context.Context) (Diagnosis, error) {
	dir, err := workDir()
	if err != nil {
		return Diagnosis{}, err
	}
	defer fspath.RemoveTree(dir) //nolint:errcheck // only empty directories are at stake
	host := readHost()
	d := Diagnosis{Enforcement: None, Tier: unavailable, Kernel: host.kernel, Memory: unavailable, Pids: unavailable, Missing: []string{}}
	report, err := probe(ctx, dir, policy.Policy{})
	if refusal, ok := errors.AsType[*sandbox.UnenforceableError](err); ok {
		d.Problem, d.Desktop = refusal.Reason, examineDesktop(d.Tier)
		d.Cures = host.cures(d)
		return d, nil
	}
	if err != nil {
		return Diagnosis{}, err
	}
	d.Enforcement, d.Tier, d.Landlock, d.Problem = Full, report.Tier, report.Landlock, report.NoNamespaces
	d.Overlays = report.Tier == sandbox.Namespaces && report.NoOverlays == ""
	if len(report.Missing) > 0 {
		d.Enforcement, d.Missing = Partial, report.Missing
	}
	if report, err := probe(ctx, dir, policy.Policy{Memory: 1 << 30}); err == nil {
		d.Memory = report.Memory
	}
	if report, err := probe(ctx, dir, policy.Policy{Pids: 64}); err == nil {
		d.Pids = report.Pids
	}
	d.Desktop, d.Cures = examineDesktop(d.Tier), host.cures(d)
	return d, nil
}

// workDir makes a directory on the file system that will hold the caches.
func workDir() (string, error) {
	homes, err := state.Homes()
	if err != nil {
		return "", err
	}
	dirs, err := state.Locate(homes[0])
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(dirs.State, "doctor-")
	if err != nil {
		return "", err
	}
	for _, name := range []string{"project", "cache"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, name), 0o700))
	}
	return fspath.Resolve(dir).Path, err
}

// probe runs a command under p and the kinds of rule that the default policy has.
func probe(ctx context.Context, dir string, p policy.Policy) (sandbox.Report, error) {
	p.Rules = []policy.Rule{
		{Path: "/", Access: policy.Read},
		{Path: "/tmp", Access: policy.Private, IfMissing: policy.Skip},
		{Path: dir + "/project", Access: policy.Write},
	}
	p.Guarded = []string{dir + "/project/.git/hooks"}
	box, err := sandbox.Open(ctx, p, sandbox.Options{Furnish: func(site sandbox.Site) (f sandbox.Furnishing, _ error) {
		if site.Overlays {
			f.Overlays = []sandbox.Overlay{{Path: dir + "/cache", Base: dir + "/cache", Store: dir + "/store"}}
		}
		return f, nil
	}})
	if err != nil {
		return sandbox.Report{}, err
	}
	defer box.Close() //nolint:errcheck // the command has shown what there was to learn
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return sandbox.Report{}, err
	}
	defer null.Close()
	process, err := box.Start(ctx, sandbox.Command{Argv: []string{"sh", "-c", ": >probe"}, Dir: dir + "/project", Stdio: [3]*os.File{null, null, null}})
	if errors.Is(err, os.ErrNotExist) {
		return box.Report(), nil // a host without a shell
	}
	if err != nil {
		return sandbox.Report{}, err
	}
	if status, err := process.Wait(); err != nil || status != 0 {
		return sandbox.Report{}, errors.Join(errors.New("a command in the sandbox could not write its project"), err)
	}
	return box.Report(), nil
}
