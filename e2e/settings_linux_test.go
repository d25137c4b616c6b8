package e2e

import (
	"strings"
	"testing"
)

func TestBadPolicyRunsNothing(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		for flags, want := range map[string]string{
			"--write missing":  "does not exist",
			"--read ~/missing": f.home + "/missing does not exist",
			"--deny missing":   "use a pattern",
			"--write 'out/*'":  "only deny takes patterns",
			"--deny '[a'":      "malformed",
			"--write ''":       "not a path",
			"--write /proc":    "has its own",
			"--deny .":         "cannot enter",
			"--net all":        `"none" or "host"`,
			"--memory 512":     "at least 1M",
			"--pids 0":         "whole number",
			"--timeout soon":   "such as 90s",
			"--env =x":         "want NAME",
			"--policy no.toml": "no.toml",
		} {
			f.sh("berth run " + flags + " -- touch " + f.project + "/ran").exits(125).says(want)
		}
		f.write("berth.toml", "# comment\nnet = \"none\"\nwirte = [\"x\"]\n")
		f.run("touch ran").exits(125).says("berth.toml: line 3", `unknown key "wirte"`)
		f.sh("berth trust").exits(125).says("line 3")
		f.write("berth.toml", `deny = ["missing"]`)
		f.run("touch ran").exits(125).says("berth.toml", "does not exist")
		f.sh("rm berth.toml; mkfifo berth.toml; berth run -- touch ran").exits(125).says("not a regular file")
		if f.exists("ran") {
			f.Fatal("a command ran")
		}
	})
}

func TestHomeAndRootNeedAnExplicitWrite(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.sh("cd && berth run -- true").exits(125).says("--write " + f.home)
		f.sh("cd / && berth run -- true").exits(125).says("--write /")
		f.sh("cd /tmp && berth run -- true").exits(125).says("--write /tmp")
		f.sh("cd && berth run --read-only -- touch x").fails()
		f.sh("cd && berth run --write . -- touch x").ok()
		f.sh("cd / && berth run --write / -- touch " + f.outside + "/x").ok()
		// A repository of dotfiles does not make a directory in it part of home.
		f.sh("cd && git init -q && mkdir notes && cd notes && berth run -- sh -c 'touch here && ! touch ../there'").ok()
	})
}

func TestEnvironment(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.env = append(f.env, "NAMED=n", "APP_A=a", "APP_B=b", "OTHER=o")
		f.run(`echo "$NAMED $APP_A $APP_B $SET ${OTHER-unset} ${ABSENT-unset} $LANG $BERTH_SANDBOX $HOME"`,
			"--env", "NAMED", "--env", "APP_*", "--env", "SET=x=1,y", "--env", "ABSENT").ok().prints("n a b x=1,y unset unset C.UTF-8 1 " + f.home)
	})
}

func TestSettingsComeFromFlagsThenProjectThenUser(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.write(f.home+"/my notes/key", secret)
		f.write(f.home+"/.config/berth/config.toml", "env = ['A=user', 'B=user', 'C=user', 'D=user']\nwrite = ['"+f.outside+"']")
		f.write("berth.toml", "\ufeff# saved on Windows\r\nenv = ['B=project', 'C=project', 'D=project']\r\ndeny = [\r\n  \"~/my notes\",\r\n]\r\n")
		f.write(f.outside+"/ci.toml", "env = ['C=file', 'D=file']")
		f.run("echo $A $B $C $D; touch ../outside/x", "--policy", "../outside/ci.toml", "--env", "D=flag").ok().prints("user project file flag").quiet()
		f.run("cat ~/my*/key").fails()
		f.run("cat ~/my*/key", "--read", "~/my notes").ok()
		f.run("touch ../outside/y", "--read-only").fails()
		f.run("echo x >../outside/ci.toml", "--policy", "../outside/ci.toml").fails()
	})
}

func TestWideningNeedsTrust(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.env = append(f.env, "TOKEN="+secret)
		f.write(f.home+"/.aws/key", secret)
		f.mkdir(f.dir + "/second")
		const wide = "read = ['~/.aws']\nenv = ['TOKEN']\nnet = 'host'\nwrite = ['../outside'"
		const use = "echo $TOKEN; cat ~/.aws/key; touch ../outside/x"
		f.write("berth.toml", wide+"]")
		if r := f.run(use).fails().says("berth trust", f.outside, ".aws", "TOKEN", "network"); leaked(r) {
			f.Fatal(r)
		}
		if f.run("berth trust").code == 0 {
			f.Fatal("a sandboxed command could trust the file")
		}
		if r := f.sh("berth trust").ok(); strings.Count(r.out, "\n") != 4 {
			f.Fatal(r)
		}
		f.run(use).ok().prints(secret + "\n" + secret).quiet()

		f.write("berth.toml", wide+", '../second']")
		f.run("touch ../outside/x && touch ../second/x").fails().says("berth trust", "second")
		f.write("berth.toml", "write = ['../outside']")
		f.run("touch ../outside/x").ok().quiet()
		// The same words are a new grant once they lead elsewhere.
		f.sh("rm -r ../outside && ln -s second ../outside").ok()
		f.run("touch ../second/x").fails().says("berth trust")
	})
}

func TestDroppingARestrictionNeedsTrust(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.write(".env", secret)
		f.write("vendor/file", "")
		f.write("berth.toml", "deny = ['.env']\nread = ['vendor']")
		const use = "cat .env || touch vendor/x"
		f.run(use).fails().quiet()
		f.sh("rm berth.toml").ok()
		f.run(use).fails().says("stop denying", "stop keeping read-only", "berth trust")
		f.sh("berth trust").ok()
		f.run("cat .env && touch vendor/x").ok().quiet()
		f.sh("berth trust").exits(125).says("nothing to trust")
	})
}

func TestUntrustedReadRevealsNothing(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.write("secrets/key", secret)
		f.write("berth.toml", "read = ['secrets/key']")
		f.run("cat secrets/key").ok()
		f.run("cat secrets/key", "--deny", "secrets").fails()
		f.sh("berth trust").ok()
		f.run("cat secrets/key", "--deny", "secrets").ok()
	})
}

func TestNestedProjectKeepsTheOuterRestrictions(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.write(".env", secret)
		f.write("key.pem", secret)
		f.write("sub/vendor/file", "")
		f.write(f.home+"/.config/berth/config.toml", "deny = ['**/*.pem']")
		f.write("berth.toml", "deny = ['.env']\nread = ['sub/vendor']")
		f.run("git init -q sub").ok()
		f.sh("cd sub && berth run -- sh -c 'touch ok && ! cat ../.env && ! cat ../key.pem && ! touch vendor/x'").ok()
		// Nor can a file on the way loosen them.
		f.write("berth.toml", "read_only = true\ndeny = ['.env']\nread = ['sub/vendor']")
		f.write("m/berth.toml", "read_only = false")
		f.sh("git init -q m/inner && cd m/inner && berth run -- touch x").fails()
	})
}

// The init must take over before the initialisers of heavy packages run.
func TestInitRoleIsEnteredEarly(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		trace := f.sh("GODEBUG=inittrace=1 berth --help").ok().err
		before, _, found := strings.Cut(trace, "berth/internal/confine @")
		if !found || !strings.Contains(trace, "init github.com/spf13/cobra @") {
			f.Fatal(trace)
		}
		if before, _, _ := strings.Cut(trace, "berth/internal/headstart/first @"); strings.Contains(before, "init unicode @") {
			f.Errorf("the init is started only after these:\n%s", before)
		}
		for _, heavy := range []string{"net", "net/http", "crypto/tls", "text/template", "regexp", "github.com/spf13/cobra"} {
			if strings.Contains(before, "init "+heavy+" @") {
				f.Errorf("%s is initialised before the init role is entered", heavy)
			}
		}
	})
}
