package testhost

import (
	"context"
	"errors"
	"os/exec"
	"testing"
)

// Docker is a private Docker engine, or Podman's service. It has no network beyond
// its own bridge unless EGRESS=1 is set, and sees nothing of this machine's /run,
// /opt, /var/lib and /var/log. It ends when this process does.
type Docker struct {
	// Host is the address of its API, as in DOCKER_HOST.
	Host string

	box *box
}

// StartDocker starts an engine that has [BaseImage] and [EmptyImage].
func StartDocker() (*Docker, error) { return startEngine("docker-up.sh", "dockerd") }

// StartPodman is StartDocker for Podman.
func StartPodman() (*Docker, error) {
	return startEngine("podman-up.sh", "podman", "runc", "catatonit")
}

func startEngine(script string, programs ...string) (*Docker, error) {
	b, err := startBox(script, nil, append(programs, "docker", "mmdebstrap")...)
	if err != nil {
		return nil, err
	}
	d := &Docker{Host: "unix://" + b.dir + "/docker.sock", box: b}
	if err := d.importImages(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close ends the engine and its containers, and removes its files.
func (d *Docker) Close() error { return d.box.close() }

// Command returns the docker command, set to use this engine and no settings of the user's.
func (d *Docker) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, systemProgram("docker"), args...)
	cmd.Env = []string{"DOCKER_HOST=" + d.Host, "HOME=" + d.box.dir, "DOCKER_BUILDKIT=0"}
	return cmd
}

// Run runs the docker command, and returns its output without the space around it.
func (d *Docker) Run(args ...string) (string, error) {
	return output(func(ctx context.Context) *exec.Cmd { return d.Command(ctx, args...) })
}

var sharedDocker, sharedPodman = lazily(StartDocker), lazily(StartPodman)

// Engine returns the Docker engine that this process's tests share. See [CloseAll].
func Engine(tb testing.TB) *Docker {
	tb.Helper()
	return sharedDocker(tb)
}

// Podman is Engine for Podman.
func Podman(tb testing.TB) *Docker {
	tb.Helper()
	return sharedPodman(tb)
}
