package desk

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/provider"
)

// kinds has the programs that each word stands for, the best first.
var kinds = map[string][]string{
	"browser":  {"chromium", "chromium-browser", "google-chrome", "firefox", "firefox-esr"},
	"editor":   {"mousepad", "gedit", "gnome-text-editor", "pluma", "xed", "kate", "featherpad"},
	"terminal": {"lxterminal", "xfce4-terminal", "konsole", "xterm"},
}

func programNames(name string) []string {
	plain := strings.ReplaceAll(strings.ToLower(name), " ", "-")
	if programs := kinds[strings.TrimPrefix(plain, "text-")]; programs != nil {
		return programs // and not Debian's "editor", which needs a terminal
	}
	return []string{name, plain}
}

// flagsFor returns what a program needs to work here.
func (d *desktop) flagsFor(program string) (flags []string) {
	if !strings.Contains(filepath.Base(program), "chrom") {
		return nil
	}
	// Its own sandbox needs namespaces, and refuses root. The second flag spares a warning on each page.
	if d.inContainer || os.Geteuid() == 0 {
		flags = []string{"--no-sandbox", "--test-type"}
	}
	return append(flags, "--no-first-run", "--disable-gpu", "--password-store=basic", "--force-renderer-accessibility", "--hide-crash-restore-bubble")
}

const (
	windowLimit = 20 * time.Second
	// handOverLimit is how long a window may come after its program has ended, having asked another.
	handOverLimit = time.Second
	closeLimit    = 3 * time.Second
)

// open brings forward an application that is running, unless it is to be given something.
func (v *visitor) open(ctx context.Context, r request) (reply, error) {
	defer v.stir()
	before, err := v.display.Windows()
	if err != nil {
		return reply{}, err
	}
	running := ofProgram(before, r.App)
	switch {
	case len(running) > 0 && r.Text == "":
		return v.opened(ctx, r, running[0])
	case r.App != deskwire.App{Name: r.App.Name}:
		return reply{}, notFound(before)
	}
	p, err := v.startApp(r.App.Name, r.Text)
	if err != nil {
		return reply{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, windowLimit)
	defer cancel()
	defer context.AfterFunc(p.running, func() {
		switch {
		case p.failed != nil:
			cancel()
		case len(running) > 0:
			time.AfterFunc(handOverLimit, cancel)
		default:
			time.AfterFunc(closeLimit, cancel)
		}
	})()
	var fresh []window
	_ = v.display.Await(waiting, func() bool { // what has ended it is looked at below
		now, _ := v.display.Windows()
		fresh = filter(now, func(w window) bool {
			return !slices.ContainsFunc(before, func(old window) bool { return old.ID == w.ID })
		})
		return len(fresh) > 0
	})
	switch {
	case ctx.Err() != nil:
		return reply{}, ctx.Err()
	case len(fresh) > 0:
		if active := slices.IndexFunc(before, func(w window) bool { return w.Active }); r.Background && active >= 0 {
			v.display.Activate(ctx, fresh[0].ID) // which the window manager is about to do, and must not do later
			v.display.Activate(ctx, before[active].ID)
		}
		return v.opened(ctx, r, fresh[0])
	case p.running.Err() == nil:
		return reply{PID: p.Pid}, nil
	case p.failed == nil && len(running) > 0:
		return v.opened(ctx, r, running[0])
	}
	return reply{}, fmt.Errorf("no window has appeared: %w", p.ended())
}

func (v *visitor) opened(ctx context.Context, r request, w window) (reply, error) {
	v.display.AwaitManager(ctx)
	if now, _ := v.windowsOf(deskwire.App{Window: w.ID}); len(now) > 0 && !r.Background {
		if err := v.activate(ctx, now[0]); err != nil {
			return reply{}, err
		}
	}
	v.display.AwaitProgram(ctx, w.ID)
	now, _ := v.windowsOf(deskwire.App{Window: w.ID}) // it may have been a splash screen
	return reply{PID: w.PID, Windows: onWire(now...)}, nil
}

func (v *visitor) startApp(name, target string) (*program, error) {
	if strings.HasPrefix(target, "-") {
		return nil, provider.Errorf(deskwire.BadArgs, "%q would be taken for an option; give a URL or a path", target)
	}
	for _, candidate := range programNames(name) {
		path, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		argv := append([]string{path}, v.flagsFor(path)...)
		if target != "" {
			argv = append(argv, target)
		}
		return launch(argv, inUTF8(v.environ))
	}
	var known []string
	for _, programs := range kinds {
		known = append(known, slices.DeleteFunc(slices.Clone(programs), func(p string) bool { return !installed(p) })...)
	}
	slices.Sort(known)
	return nil, provider.Errorf(deskwire.AppNotFound, "there is no program %.80q in the machine's PATH; of the usual ones it has: %s", name, cmp.Or(strings.Join(known, ", "), "none"))
}

// inUTF8 gives a program a locale in which it can take any character.
func inUTF8(env []string) []string {
	for _, name := range []string{"LC_ALL=", "LC_CTYPE=", "LANG="} {
		if i := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name) && entry != name }); i >= 0 {
			if strings.Contains(strings.ToLower(env[i]), "utf") {
				return env
			}
			return slices.Concat(env, []string{name + "C.UTF-8"})
		}
	}
	return slices.Concat(env, []string{"LANG=C.UTF-8"})
}

// kill answers with the windows that are left, such as one that asks whether to save.
func (v *visitor) kill(ctx context.Context, r request) (reply, error) {
	defer v.stir()
	all, err := v.display.Windows()
	if err != nil {
		return reply{}, err
	}
	doomed := ofProgram(all, r.App)
	if len(doomed) == 0 {
		return reply{}, notFound(all)
	}
	for _, w := range doomed {
		if !r.Force {
			v.display.CloseWindow(w.ID)
			continue
		}
		if w.PID > 1 && w.PID != os.Getpid() {
			_ = syscall.Kill(w.PID, syscall.SIGKILL) // it is cut off in any case
		}
		v.display.Disconnect(w.ID)
	}
	waiting, cancel := context.WithTimeout(ctx, closeLimit)
	defer cancel()
	var left []window
	_ = v.display.Await(waiting, func() bool {
		now, _ := v.display.Windows()
		left = filter(now, func(w window) bool {
			return slices.ContainsFunc(doomed, func(old window) bool { return old.ID == w.ID || r.App.Window == 0 && old.PID == w.PID && w.PID != 0 })
		})
		asks := slices.ContainsFunc(left, func(w window) bool { return !slices.ContainsFunc(all, func(old window) bool { return old.ID == w.ID }) })
		return len(left) == 0 || asks
	})
	return reply{Windows: onWire(left...)}, ctx.Err()
}
