package e2b

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/checkout"
	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/web"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

const baseTemplate = "base"

// userFile is read for each sandbox, so that a new template needs no restart.
func userFile() (l config.Layer, err error) {
	dirs, err := state.OfUser()
	if err != nil {
		return l, err
	}
	l.File, l.Dir = filepath.Join(dirs.Config, config.UserFile), dirs.Config
	l.Home, _ = os.UserHomeDir() // OfUser has found it
	if l.Settings, err = config.Load(l.File); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if _, own := l.Templates[baseTemplate]; !own {
		l.Templates = maps.Collect(maps.All(l.Templates))
		l.Templates[baseTemplate] = config.Template{}
	}
	return l, err
}

func (s *Server) checkTemplates() error {
	file, err := userFile()
	for _, name := range slices.Sorted(maps.Keys(file.Templates)) {
		if err == nil {
			_, err = s.requestFrom(file, name)
		}
	}
	return err
}

// request returns what a template comes to, under the server's policy.
func (s *Server) request(template string) (lease.Request, error) {
	file, err := userFile()
	if err != nil {
		return lease.Request{}, err
	}
	if _, known := file.Templates[template]; !known {
		return lease.Request{}, web.Errorf(http.StatusNotFound, "there is no template %.64q; this server has %s, and [templates.NAME] in its config.toml adds one",
			template, strings.Join(slices.Sorted(maps.Keys(file.Templates)), ", "))
	}
	return s.requestFrom(file, template)
}

func (s *Server) requestFrom(file config.Layer, name string) (q lease.Request, _ error) {
	t := file.Templates[name]
	q = lease.Request{Labels: lease.Labels{Owner: owner, Environment: name}, Provider: providerOf(t), Access: s.Policy, Detached: true}
	q.Settings = provider.Settings{Dir: t.Dir, Image: t.Image, Host: t.Host, Desktop: t.Desktop}
	if err := check(t, file); err != nil {
		return q, fmt.Errorf("%s: [templates.%s]: %w", file.File, name, err)
	}
	for key, value := range t.Set {
		q.Settings.Extra = maps.Collect(maps.All(q.Settings.Extra))
		q.Settings.Extra[key] = value.Value
	}
	if t.SSHConfig != "" {
		q.Settings.SSHConfig = file.Absolute(t.SSHConfig)
	}
	here := q.Provider == "local" || q.Provider == "docker"
	if here {
		q.Access.Deny = slices.Concat(q.Access.Deny, s.Hidden)
	}
	switch {
	case t.Checkout != "":
		q.Checkout = &checkout.Recipe{Repo: file.Absolute(t.Checkout), Base: t.Base, Setup: t.Setup}
		return q, nil
	case t.Dir != "" && here:
		q.Settings.Dir = file.Absolute(t.Dir)
		return q, nil
	case t.Dir != "" && q.Provider == "ssh":
		return q, nil
	case q.Provider == "docker":
		q.Settings.Dir = project.BareHome
	case fleet.IsBuiltIn(q.Provider):
		q.Settings.Bare = true
	}
	// With no project, only this makes the user's own file part of the lease's rights.
	if q.Settings.OwnDir = true; file.Net.Host && q.Access.Network == nil && !mentionsNetwork(q.Access) {
		q.Access.Network = new(policy.HostNetwork)
	}
	return q, nil
}

func mentionsNetwork(s policy.Settings) bool {
	var file config.Settings
	if s.File != "" {
		file, _ = config.Load(s.File) // whoever needs the file says what is wrong with it
	}
	return file.Net.Set || len(s.AllowHosts)+len(s.Secrets)+len(file.AllowHosts)+len(file.Secrets) > 0
}

func providerOf(t config.Template) string {
	switch {
	case t.Host != "":
		return cmp.Or(t.Provider, "ssh")
	case t.Image != "":
		return cmp.Or(t.Provider, "docker")
	}
	return cmp.Or(t.Provider, "local")
}

func check(t config.Template, file config.Layer) error {
	by := providerOf(t)
	switch here := by == "local" || by == "docker"; {
	case t.Checkout == "" && t.Base+t.Setup != "":
		return errors.New("base and setup need a checkout")
	case len(t.Set) > 0 && fleet.IsBuiltIn(by):
		return errors.New("set is for a plugin's settings, and needs a provider with its name")
	case t.Checkout != "" && !fspath.IsDir(file.Absolute(t.Checkout)):
		return fmt.Errorf("checkout: %s is not a directory; name a repository", file.Absolute(t.Checkout))
	case t.Checkout != "" && t.Dir != "" && here:
		return errors.New("a sandbox has either a dir of yours or a checkout")
	case t.Dir != "" && here && !fspath.IsDir(file.Absolute(t.Dir)):
		return fmt.Errorf("dir: %s is not a directory", file.Absolute(t.Dir))
	}
	return nil
}
