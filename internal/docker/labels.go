package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-sh/berth/provider"
)

// The labels of all that belongs to a machine.
const (
	labelSpawned      = "sh.berth.spawned"
	labelInstallation = "sh.berth.installation"
	labelID           = "sh.berth.id"
	labelName         = "sh.berth.computer"
	labelSession      = "sh.berth.session"
	labelOwnerPID     = "sh.berth.owner-pid"
	labelOwnerHost    = "sh.berth.owner-host"
)

// The labels of its container.
const (
	// labelPlan has the plan, as JSON.
	labelPlan = "sh.berth.plan"
	// labelImage has the ID of the image. A user who commits a machine and runs the
	// result gets a container with all its labels, but of another image.
	labelImage = "sh.berth.image"
)

const maxContainerName = 128

func ownerLabels(ref provider.Ref) map[string]string {
	hostname, _ := os.Hostname()
	return map[string]string{
		labelSpawned: "true", labelInstallation: ref.Installation, labelID: ref.ID, labelName: ref.Name,
		labelOwnerPID: strconv.Itoa(os.Getpid()), labelOwnerHost: hostname,
	}
}

func newHandle(ref provider.Ref) string {
	return "berth-" + cmp.Or(ref.Name, ref.ID) + "-" + randomHex()
}

func randomHex() string {
	var random [3]byte
	_, _ = rand.Read(random[:]) // it never fails
	return fmt.Sprintf("%x", random)
}

// checkRef makes sure that ref's labels select one machine, and that its Handle can be a container's name.
func checkRef(ref provider.Ref) error {
	return cmp.Or(checkContainerName(ref.Handle), checkLabels(ref))
}

func checkContainerName(name string) error {
	if !isName(name, "._-") || len(name) > maxContainerName {
		return provider.Errorf(provider.InvalidContainer, "%.200q is not the name of a container: want up to %d letters, digits and ._-, starting with a letter or digit", name, maxContainerName)
	}
	return nil
}

func checkLabels(ref provider.Ref) error {
	if !isName(ref.Installation, "") || !isName(ref.ID, "") {
		return invalid("a machine's installation and ID must be letters and digits, not %q and %q", ref.Installation, ref.ID)
	}
	return nil
}

func owns(ref provider.Ref, labels map[string]string) bool {
	return labels[labelSpawned] == "true" && labels[labelInstallation] == ref.Installation && labels[labelID] == ref.ID
}

// isInherited reports whether a container has berth's labels only from its image.
func isInherited(labels map[string]string, imageID string) bool {
	made := labels[labelImage]
	return made != "" && strings.TrimPrefix(made, "sha256:") != strings.TrimPrefix(imageID, "sha256:")
}

// inspect returns the container of the given name, if it is ref's.
func (e *engine) inspect(ctx context.Context, ref provider.Ref, name string) (*container.InspectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c, err := e.InspectContainer(ctx, name)
	switch {
	case isAbsent(err, "container"):
		return nil, provider.Errorf(provider.Gone, "the container %s no longer exists", ref.Handle)
	case err != nil:
		return nil, e.failed("inspecting "+ref.Handle, err)
	case c.Config == nil || c.State == nil:
		return nil, fmt.Errorf("the engine at %s did not describe %s", e.address, ref.Handle)
	case c.Config.Labels[labelSpawned] != "true" || isInherited(c.Config.Labels, c.Image):
		return nil, provider.Errorf(provider.NotOurs, "berth did not make the container %s, and leaves it alone", ref.Handle)
	case !owns(ref, c.Config.Labels):
		return nil, provider.Errorf(provider.OtherOwner, "the container %s belongs to another machine, and berth leaves it alone", ref.Handle)
	default:
		return &c, nil
	}
}
