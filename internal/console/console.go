// Package console is the page on which a person watches machines, and the routes that only it uses.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/web"
)

//go:embed page
var embedded embed.FS

// Prefix begins the paths of the page's files, and APIPrefix those of its routes, which need the key.
const (
	Prefix    = "/console/"
	APIPrefix = Prefix + "api/"
)

// contentPolicy lets nothing load from elsewhere, and no text become markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// ServePage serves "/" and the page's files, which hold no secret.
func ServePage(w http.ResponseWriter, r *http.Request) {
	page, _ := fs.Sub(embedded, "page") // the name is valid
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	name := strings.TrimPrefix(r.URL.Path, Prefix)
	if r.URL.Path == "/" || name == "" {
		name = "index.html"
	}
	// The host's table of types may say otherwise, and a browser then refuses a module.
	if strings.HasSuffix(name, ".js") {
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	}
	http.ServeFileFS(w, r, page, name)
}

// Routes returns those below APIPrefix.
func Routes(f *berth.Fleet) http.Handler {
	inside, routes := fleet.InsideOf(f), http.NewServeMux()
	route := func(method, name string, handle web.Handler) {
		routes.Handle(method+" "+APIPrefix+"{name}/"+name, handle)
	}
	// Looking at a machine never resumes it.
	looking := func(handle func(http.ResponseWriter, *http.Request, *berth.Machine) error) web.Handler {
		return func(w http.ResponseWriter, r *http.Request) error {
			tether, err := inside.Onlook(r.Context(), r.PathValue("name"))
			if err != nil {
				return err
			}
			m, err := inside.Connect(r.Context(), tether)
			if err != nil {
				return err
			}
			defer m.Close() //nolint:errcheck // nothing runs on it
			return handle(w, r, m)
		}
	}
	route("GET", "activity", func(w http.ResponseWriter, r *http.Request) error { return showActivity(w, r, inside.Fleet) })
	route("GET", "screen", looking(showScreen))
	route("GET", "changes", looking(showChanges))
	route("POST", "checkpoint", looking(func(w http.ResponseWriter, r *http.Request, m *berth.Machine) error {
		saved, err := m.Checkpoint(r.Context(), "saved in the console")
		if err == nil {
			web.Reply(w, http.StatusOK, saved)
		}
		return err
	}))
	route("POST", "undo", looking(undo))
	route("POST", "stop", func(w http.ResponseWriter, r *http.Request) error {
		return done(w, f.Stop(r.Context(), r.PathValue("name")))
	})
	route("POST", "resume", func(w http.ResponseWriter, r *http.Request) error {
		m, err := f.Attach(r.Context(), r.PathValue("name"))
		if err == nil {
			_ = m.Close() // nothing has run
		}
		return done(w, err)
	})
	return routes
}

func done(w http.ResponseWriter, err error) error {
	if err == nil {
		web.Reply(w, http.StatusOK, struct{}{})
	}
	return err
}
