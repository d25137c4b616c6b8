// Package plugin makes a provider a program that the berth command, and any program with
// the SDK, can use. Call it berth-provider-NAME, and put it beside berth or in PATH:
//
//	func main() { plugin.Serve(acme.New(), plugin.Options{Name: "acme"}) }
//
// The provider then runs in a process of its own, in the root directory and with few of its
// caller's variables. Its policies have no File and no doors, and their Env has only values.
package plugin

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// Options say what a plugin's manifest has beyond its provider's [provider.Description].
type Options struct {
	// Name is what follows --provider, and Title what people call it.
	Name, Title string
	// Settings are the keys that [provider.Settings.Extra] may have. berth refuses any other.
	Settings map[string]Setting
	// Env names the variables that it needs beyond the usual ones. A name may end in "*".
	Env []string
	// CreateTimeout is how long Create may take. Zero means 30 s, or the caller's deadline.
	CreateTimeout time.Duration
}

// Setting describes one of a plugin's settings.
type Setting struct {
	Description string
	Required    bool
	// A Secret comes only from the user's config.toml, at each call, and is never recorded or shown.
	Secret bool
	// A Path names the user's files, with ":" between them. berth makes them absolute, and
	// refuses any that is in the workspace.
	Path bool
}

const serveArg = "serve"

// Serve is all of a plugin's main function, and does not return. If p is a [provider.Executor] or
// a [provider.Surveyor], the plugin is too. What the program prints goes to berth's log.
func Serve(p provider.Provider, o Options) {
	var err error
	switch manifest := o.manifest(p.Describe()); {
	case slices.Equal(os.Args[1:], []string{pluginwire.ManifestArg}):
		err = json.MarshalWrite(os.Stdout, manifest, json.Deterministic(true), jsontext.WithIndent("  "))
		fmt.Println()
	case slices.Equal(os.Args[1:], []string{serveArg}):
		var in, out *os.File
		if in, out, err = takeStdio(); err == nil {
			err = newWorker(p, manifest, out).serve(in)
		}
	default:
		err = fmt.Errorf("this is a plugin for berth: see `berth doctor --provider %s`", o.Name)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (o Options) manifest(d provider.Description) pluginwire.Manifest {
	driver := pluginwire.Driver{
		Key: o.Name, DisplayName: cmp.Or(o.Title, o.Name), Capabilities: d.Declared,
		AcquireTimeoutMs: uint32(o.CreateTimeout.Milliseconds()), ConfigSchema: map[string]pluginwire.Setting{},
	}
	for key, setting := range o.Settings {
		driver.ConfigSchema[key] = pluginwire.Setting(setting)
	}
	return pluginwire.Manifest{
		ID: d.ID, Version: d.Version, APIVersion: pluginwire.APIVersion, Entrypoint: []string{serveArg}, Env: o.Env, Drivers: []pluginwire.Driver{driver},
	}
}

// takeStdio keeps the protocol from the provider's own code, and from its children.
func takeStdio() (in, out *os.File, _ error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	inFD, inErr := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 3)
	outFD, outErr := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	err = cmp.Or(inErr, outErr, unix.Dup2(int(null.Fd()), 0), unix.Dup2(2, 1), unix.SetNonblock(inFD, true))
	return os.NewFile(uintptr(inFD), "stdin"), os.NewFile(uintptr(outFD), "stdout"), err
}
