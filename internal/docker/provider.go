// Package docker makes machines that are containers, through the Engine API of
// Docker or Podman.
//
// A machine is one container, a volume that holds the guest, and a volume for each
// private directory. All that is needed to start it again is in the container's
// labels, which can be read even when its mounts no longer can be made.
package docker

import (
	_ "embed"
	"os"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/provider"
)

var (
	//go:embed Dockerfile
	defaultDockerfile string
	//go:embed desktop.Dockerfile
	desktopDockerfile string
)

// Provider is the docker provider.
type Provider struct {
	dockerfile string
	// uid and gid are the caller's.
	uid, gid int
	// maxLayers is how deep a machine's image may get. Engines stop near 125.
	maxLayers int
}

// New returns the provider.
func New() provider.Provider {
	return &Provider{dockerfile: defaultDockerfile, uid: os.Geteuid(), gid: os.Getegid(), maxLayers: 100}
}

// Describe implements [provider.Provider].
func (*Provider) Describe() provider.Description {
	return provider.Description{ID: "berth/docker", Version: "1", Declared: capability.OfGuest()}
}
