package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/internal/printable"
)

const maxManifest = 1 << 20

// readManifest also returns the driver whose key is name.
func readManifest(p program, name string, workspaces []string, limit time.Duration) (m pluginwire.Manifest, d pluginwire.Driver, _ error) {
	data, err := printed(p, workspaces, limit)
	if err == nil {
		err = pluginwire.Decode(data, &m)
	}
	if err == nil {
		err = checkManifest(m)
	}
	if err != nil {
		return m, d, fmt.Errorf("`%s %s` gives no valid manifest: %s", p.named, pluginwire.ManifestArg, printable.Line(err.Error()))
	}
	i := slices.IndexFunc(m.Drivers, func(d pluginwire.Driver) bool { return d.Key == name })
	if i < 0 {
		return m, d, fmt.Errorf("%s has no driver %q; if it was renamed, call it %s%s", p.named, name, programPrefix, m.Drivers[0].Key)
	}
	return m, m.Drivers[i], nil
}

func printed(p program, workspaces []string, limit time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var stderr tail
	cmd := p.command(ctx, environ(nil, workspaces), pluginwire.ManifestArg)
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = out.Close() })()
	data, _ := io.ReadAll(io.LimitReader(out, maxManifest+1))
	if len(data) > maxManifest {
		cancel()
	}
	switch err := cmd.Wait(); {
	case len(data) > maxManifest:
		return nil, errors.New("it has more than 1 MiB")
	case ctx.Err() != nil:
		return nil, fmt.Errorf("it did not finish in %v", limit)
	case err != nil:
		return nil, stderr.explain(err)
	}
	return data, nil
}

func checkManifest(m pluginwire.Manifest) error {
	switch {
	case m.APIVersion != pluginwire.APIVersion:
		return fmt.Errorf("its api_version is %d, and this berth knows %d", m.APIVersion, pluginwire.APIVersion)
	case m.ID == "" || m.Version == "" || len(m.Drivers) == 0:
		return errors.New("it needs an id, a version and drivers")
	}
	for _, name := range m.Env {
		if stem := strings.TrimSuffix(name, "*"); stem == "" || strings.ContainsAny(stem, "=*\x00") {
			return fmt.Errorf("%q in env is not NAME or PREFIX*", name)
		}
	}
	for i, d := range m.Drivers {
		if !isName(d.Key) {
			return fmt.Errorf("%q cannot be a driver's key: want lower-case letters, digits, '-' and '_'", d.Key)
		}
		if slices.ContainsFunc(m.Drivers[:i], func(other pluginwire.Driver) bool { return other.Key == d.Key }) {
			return fmt.Errorf("two drivers have the key %q", d.Key)
		}
		if _, err := capability.Resolve(d.Capabilities, nil, capability.Narrowing{}); err != nil {
			return err
		}
	}
	return nil
}
