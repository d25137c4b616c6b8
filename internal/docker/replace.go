package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/provider"
)

// A container's mounts cannot change, so a machine that needs others gets a new
// container. The one that has the Handle as its name is always whole. While none has,
// the old one is, so a process may die at any step.
const (
	nextSuffix = "-next"
	oldSuffix  = "-old"
)

// keptRepository names the images that hold a machine's files.
func keptRepository(id string) string { return "berth-kept-" + strings.ToLower(id) }

// settle returns the machine's container, after undoing a replacement that was cut
// short. The caller holds the lock.
func (e *engine) settle(ctx context.Context, ref provider.Ref) (*container.InspectResponse, error) {
	c, err := e.inspect(ctx, ref, ref.Handle)
	if !errors.Is(err, provider.Gone) {
		return c, err
	}
	if c, err = e.inspect(ctx, ref, ref.Handle+oldSuffix); errors.Is(err, provider.Gone) {
		// A request of the process that died may have got there between the two looks.
		return e.inspect(ctx, ref, ref.Handle)
	} else if err != nil {
		return nil, err
	}
	return c, e.rename(ctx, c.ID, ref.Handle)
}

// replace puts a container made from p, with the files of old, in the place of old.
func (e *engine) replace(ctx context.Context, ref provider.Ref, old *container.InspectResponse, p *plan, maxLayers int) (id string, err error) {
	p.Generation++
	tag := fmt.Sprintf("%s:%06d-%s", keptRepository(ref.ID), p.Generation, randomHex())
	image, err := e.keep(ctx, old, p, tag, maxLayers)
	if err != nil {
		return "", err
	}
	if id, err = e.createContainer(ctx, p, ref.Handle+nextSuffix, image); err != nil {
		return "", err
	}
	if err := e.checkTargets(ctx, id, p); err != nil {
		return "", err
	}
	if err := e.updateConfig(ctx, id, p); err != nil {
		return "", err
	}
	if err := e.rename(ctx, old.ID, ref.Handle+oldSuffix); err != nil {
		return "", err
	}
	if err := e.rename(ctx, id, ref.Handle); err != nil {
		return "", err
	}
	return id, e.removeSpares(ctx, ref, id)
}

// keep saves the files of a stopped container as an image, and returns its ID.
func (e *engine) keep(ctx context.Context, c *container.InspectResponse, p *plan, tag string, maxLayers int) (string, error) {
	base, err := e.inspectImage(ctx, c.Image)
	if err != nil {
		return "", err
	}
	if len(base.RootFS.Layers) < maxLayers {
		repository, version, _ := strings.Cut(tag, ":")
		err = e.Commit(ctx, c.ID, repository, version, p.Owner)
	} else {
		err = e.flatten(ctx, c, p, tag)
	}
	if err != nil {
		return "", e.failed("saving the machine's files", err)
	}
	kept, err := e.inspectImage(ctx, tag)
	return kept.ID, err
}

// flatten is like a commit, but copies all files into an image of one layer.
func (e *engine) flatten(ctx context.Context, c *container.InspectResponse, p *plan, tag string) error {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\n", " ")
	var changes []string
	for key, value := range p.Owner {
		changes = append(changes, fmt.Sprintf(`LABEL %s="%s"`, key, quote.Replace(value)))
	}
	for _, variable := range c.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		changes = append(changes, fmt.Sprintf(`ENV %s="%s"`, name, quote.Replace(value)))
	}
	files, err := e.Export(ctx, c.ID)
	if err != nil {
		return err
	}
	defer files.Close() //nolint:errcheck // only read
	account, err := e.Import(ctx, tag, files, changes)
	if err != nil {
		return err
	}
	defer account.Close() //nolint:errcheck // only read
	return follow(account, func(string) {})
}

// updateConfig tells the guest of the mounts in p. Its variables stay.
func (e *engine) updateConfig(ctx context.Context, id string, p *plan) error {
	content, _, err := e.get(ctx, id, guestDir+"/"+provider.ConfigFile)
	if err != nil {
		return err
	}
	var config guestconfig.Config
	if err := json.Unmarshal(content, &config); err != nil || config.Share == nil {
		return errors.New("the machine's own settings are damaged; remove it and make it again")
	}
	share := p.Share
	share.Env, config.Share = config.Share.Env, &share
	return e.put(ctx, id, guestDir, configFile(p, config))
}

func (e *engine) rename(ctx context.Context, id, name string) error {
	return e.failed("renaming the container", e.RenameContainer(ctx, id, name))
}

// removeSpares removes the machine's containers but one.
func (e *engine) removeSpares(ctx context.Context, ref provider.Ref, keep string) error {
	containers, err := e.containers(ctx, ref.Installation, ref.ID)
	for _, c := range containers {
		if c.name != keep && err == nil {
			err = e.removeContainer(ctx, c.name)
		}
	}
	return err
}
