package docker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"

	"github.com/berth-sh/berth/internal/ssh"
	"github.com/berth-sh/berth/provider"
)

// foreign makes machines in a container that berth did not make, and never starts, stops or
// removes. That is a host like one over SSH: berth uploads itself, and builds a sandbox there.
var foreign = ssh.Over(execInForeign)

// asHost gives foreign the name for its messages.
func asHost(ref provider.Ref) provider.Ref {
	ref.Settings.Host = ref.Settings.Container
	return ref
}

func checkForeign(s provider.Settings) error {
	if s.Image != "" || len(s.Private) > 0 || s.OwnDir {
		return invalid("a machine in a container of yours takes no image, private directories or checkout")
	}
	if s.Dir != "" && !path.IsAbs(s.Dir) {
		return invalid("%q is not a directory in the container: want an absolute path", s.Dir)
	}
	return checkContainerName(s.Container)
}

// openForeign returns the container's engine, which the caller closes, if the container is running.
func openForeign(ctx context.Context, ref provider.Ref) (*engine, container.InspectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	name := ref.Settings.Container
	if err := checkContainerName(name); err != nil {
		return nil, container.InspectResponse{}, err
	}
	e, err := connect(ctx, ref.Settings, ref.Unattended)
	if err != nil {
		return nil, container.InspectResponse{}, err
	}
	c, err := e.InspectContainer(ctx, name)
	switch {
	case isAbsent(err, "container"), err == nil && !isCalled(c, name):
		err = provider.Errorf(provider.Gone, "there is no container %s", name)
	case err != nil:
		err = e.failed("inspecting "+name, err)
	case c.Config == nil || c.State == nil || !c.State.Running || c.State.Paused:
		err = provider.Errorf(errNotRunning, "the container %s is not running, and berth does not start one that it did not make", name)
	case c.Config.Labels[labelSpawned] == "true" && !isInherited(c.Config.Labels, c.Image):
		err = provider.Errorf(provider.OtherOwner, "the container %s is a machine of berth's already; `berth ls` lists them", name)
	default:
		return e, c, nil
	}
	e.Close()
	return nil, container.InspectResponse{}, err
}

// isCalled is needed since an engine that has no container "db" answers with one whose ID begins so.
func isCalled(c container.InspectResponse, name string) bool {
	const shortID = 12
	return strings.TrimPrefix(c.Name, "/") == name || len(name) >= shortID && strings.HasPrefix(c.ID, name)
}

const errNotRunning provider.Code = "container_not_running"

func createInForeign(ctx context.Context, spec provider.Spec) (provider.Created, error) {
	e, c, err := openForeign(ctx, spec.Ref)
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	e.Close()
	if c.Config.WorkingDir == "/" {
		c.Config.WorkingDir = ""
	}
	spec.Ref = asHost(spec.Ref)
	spec.Settings.Dir = cmp.Or(spec.Settings.Dir, c.Config.WorkingDir, "~/berth")
	return foreign.Create(ctx, spec)
}

// whileRunning drops the error of work that a stopped container makes needless, or that must
// not hold up the user: nothing of the machine runs, and only berth's own files are left in it.
func whileRunning(err error) error {
	if errors.Is(err, errNotRunning) {
		return nil
	}
	return err
}

func execInForeign(ctx context.Context, ref provider.Ref, argv []string, stdin io.Reader, stdout, stderr io.Writer) (func() (int, error), error) {
	e, c, err := openForeign(ctx, ref)
	if err != nil {
		return nil, err
	}
	id, attached, err := e.exec(ctx, c.ID, argv)
	if err != nil {
		e.Close()
		return nil, e.failed("running sh in "+ref.Settings.Container, err)
	}
	go func() {
		_, _ = io.Copy(attached, stdin) // a failure shows in the output
		_ = attached.CloseWrite()
	}()
	return func() (int, error) {
		defer e.Close()
		defer attached.Close() //nolint:errcheck // all has been read, or is not wanted
		defer context.AfterFunc(ctx, func() { _ = attached.Close() })()
		if _, err := stdcopy.StdCopy(stdout, stderr, attached); err != nil {
			return 0, err
		}
		return e.exitCode(ctx, id)
	}, nil
}

// exitCode is for an exec whose stream has ended. While it runs on, the engine has no code.
func (e *engine) exitCode(ctx context.Context, id string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for limit := time.Now().Add(exitTimeout); time.Now().Before(limit); time.Sleep(20 * time.Millisecond) {
		if ended, err := e.InspectExec(ctx, id); err != nil {
			return 0, e.failed("asking how sh ended", err)
		} else if !ended.Running && ended.ExitCode != nil {
			return *ended.ExitCode, nil
		}
	}
	return 0, provider.Errorf(provider.Unavailable, "the engine at %s ended the connection to the container", e.address)
}
