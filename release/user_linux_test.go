package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/testhost"
)

// user has a home of its own with a project in it, Go with its caches, and no berth.
type user struct {
	*testing.T
	home string
	env  []string
}

func newUser(t *testing.T) *user {
	u := &user{T: t, home: testhost.Dir(t)}
	names := []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "GOROOT"}
	values, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	ok(t, err)
	var root string
	for i, value := range strings.Split(string(values), "\n")[:len(names)] {
		u.env, root = append(u.env, names[i]+"="+value), value
	}
	u.env = append(u.env, "HOME="+u.home, "PATH="+u.home+"/links:"+root+"/bin:/usr/bin:/bin", "GOPROXY=off", "GOTOOLCHAIN=local", "GOGC=400",
		"GIT_AUTHOR_NAME=Ann", "GIT_AUTHOR_EMAIL=ann@example.com", "GIT_COMMITTER_NAME=Ann", "GIT_COMMITTER_EMAIL=ann@example.com")
	ok(t, os.Mkdir(u.home+"/project", 0o755))
	u.sh(`mkdir ~/links; go telemetry off`)
	return u
}

// sh runs a script in the project, which must succeed, and returns all that it printed.
func (u *user) sh(script string, args ...string) string {
	u.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = filepath.Join(u.home, "project"), u.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		u.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return string(out)
}

func (u *user) sees(output string, wanted ...string) {
	u.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			u.Errorf("no %q in:\n%s", want, output)
		}
	}
}

// with runs check as a test of its own, which needs a program.
func (u *user) with(program string, check func(*user)) {
	u.Run(program, func(t *testing.T) {
		if _, err := exec.LookPath("/usr/bin/" + program); err != nil {
			testhost.Missing(t, "%s", program)
		}
		check(&user{T: t, home: u.home, env: u.env})
	})
}

// confines checks a command that takes a script to run in a sandbox.
func (u *user) confines(command string) {
	u.Helper()
	const script = `echo made >inside; echo made >~/outside || echo refused`
	u.sees(u.sh(command+` "$1"; test ! -e ~/outside; cat inside; rm inside`, script), "refused\n", "made\n")
	u.sh(script + `; rm inside ~/outside`) // unconfined, it writes both
}
