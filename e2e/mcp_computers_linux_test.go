package e2e

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth/internal/testhost"
)

// user answers a client's questions, each with the next of answers.
type user struct {
	mu      sync.Mutex
	answers []*mcp.ElicitResult
	asked   []string
}

var (
	agrees   = &mcp.ElicitResult{Action: "accept", Content: with{"allow": true}}
	unticks  = &mcp.ElicitResult{Action: "accept", Content: with{"allow": false}}
	declines = &mcp.ElicitResult{Action: "decline"}
)

func (u *user) client() *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.asked = append(u.asked, r.Params.Message); len(u.asked) > len(u.answers) {
			return declines, nil
		}
		return u.answers[len(u.asked)-1], nil
	}}
}

func (u *user) wasAsked(f *fixture, times int, last string) {
	f.Helper()
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.asked) != times || !strings.Contains(u.asked[times-1], last) {
		f.Fatalf("want %d questions, the last about %q; got %q", times, last, u.asked)
	}
}

func (c *mcpClient) computer(action, id string, more ...with) answer {
	c.Helper()
	arguments := with{}
	if len(more) > 0 {
		arguments = more[0]
	}
	arguments["action"], arguments["id"] = action, id
	return c.call("computer", arguments)
}

func TestMCPAsksBeforeUsingAMachineOfTheUsers(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.up()
		s.in("echo dev >/tmp/who").ok()
		s.mcp().call("exec", with{"command": "touch ran", "computer": "dev"}).fails("consent_needs_user", "--allow-computer dev").is("computer", "local")
		for _, protocol := range []*mcp.ClientSessionOptions{nil, {ProtocolVersion: "2025-06-18"}} {
			u := &user{answers: []*mcp.ElicitResult{declines, unticks, agrees}}
			c := s.mcpAs(u.client(), protocol)
			c.call("exec", with{"command": "touch ran", "computer": "dev"}).fails("consent_declined")
			c.computer("switch", "dev").fails("consent_declined")
			c.call("read_file", with{"path": "/tmp/who", "computer": "dev"}).is("content", "dev\n")
			c.shell("cat /tmp/who").is("output", "dev\n").is("computer", "dev")
			c.computer("list", "").is("computers.0.active", false).is("computers.1.active", true).is("computers.1.owned", false)
			c.computer("switch", "local").ok()
			c.computer("switch", "dev").ok()
			c.computer("remove", "dev").fails("not_spawned", "berth rm dev")
			u.wasAsked(s.fixture, 3, "the machine dev (local, over "+s.project)

			// The approval was for that machine, and not for its name.
			s.sh("berth rm dev").ok()
			s.up()
			s.in("echo dev >/tmp/who").ok()
			c.computer("switch", "dev").fails("consent_declined")
			c.program(`await tools.computer({action: "switch", id: "dev"})`).says("consent_")
		}
		if s.exists("ran") {
			s.Fatal("a command ran without approval")
		}

		c := s.mcp("--allow-computer", "dev")
		c.computer("switch", "dev").ok()
		c.call("exec", with{"command": "cat", "background": true}).is("id", 1)
		s.sh("berth stop dev").ok()
		c.call("process", with{"action": "wait", "id": 1})
		c.shell("echo again").is("output", "again\n")
		s.mcp("--on", "dev").computer("switch", "local").fails("consent_needs_user", "--allow-computer local")
	})
}

func TestMCPPolicyCapsEveryMachine(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.write(".env", secret)
		wide := []string{"--write", s.outside, "--env", "MODE=x", "--allow-host", "api.test"}
		s.up(wide...)
		s.mcp("--allow-computer", "dev", "--deny", ".env", "--read-only").computer("switch", "dev").
			fails("exceeds_policy", "has --write "+s.outside, "has --env MODE", "has --allow-host api.test", "lacks --deny .env", "lacks --read-only", "--on dev")
		c := s.mcp(append(wide, "--allow-computer", "dev")...)
		c.computer("switch", "dev").ok()
		s.sh("berth allow dev other.test").ok()
		c.computer("switch", "dev").fails("exceeds_policy", "other.test")
		s.mcp("--on", "dev").shell("echo $MODE").is("output", "x\n")
	})
}

func TestMCPRefusesAMalformedComputerBeforeItAsks(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.env = append(f.env, "DOCKER_HOST=unix://"+f.dir+"/no-engine")
		u := &user{answers: []*mcp.ElicitResult{agrees}}
		c := f.mcpAs(u.client(), nil)
		for _, bad := range []struct {
			action, id, code string
			more             with
		}{
			{"switch", "nobody", "unknown_computer", with{}},
			{"remove", "nobody", "unknown_computer", with{}},
			{"remove", "local", "reserved_id", with{}},
			{"register", "local", "reserved_id", with{"host": "h"}},
			{"spawn", "", "invalid_id", with{}},
			{"spawn", "-x", "invalid_id", with{}},
			{"spawn", strings.Repeat("x", 65), "invalid_id", with{}},
			{"spawn", "x", "invalid_transport", with{"transport": "pigeon"}},
			{"register", "x", "invalid_transport", with{"transport": "pigeon"}},
			{"spawn", "x", "invalid_platform", with{"platform": "plan9"}},
			{"register", "x", "invalid_container", with{"transport": "docker"}},
			{"register", "x", "invalid_container", with{"container": "a;b"}},
			{"register", "x", "invalid_container", with{"container": "..a"}},
			{"register", "x", "invalid_host", with{"transport": "ssh"}},
			{"register", "x", "invalid_host", with{"host": "-oProxyCommand=x"}},
			{"register", "x", "invalid_user", with{"host": "h", "user": "a b"}},
			{"register", "x", "invalid_port", with{"host": "h", "port": 0}},
			{"register", "x", "invalid_port", with{"host": "h", "port": 65536}},
			{"register", "x", "invalid_known_hosts", with{"host": "h", "known_hosts": "relative"}},
		} {
			c.computer(bad.action, bad.id, bad.more).fails(bad.code)
		}
		c.computer("spawn", "x").fails("docker_unavailable")
		u.wasAsked(f, 1, "spawn the docker machine x")
		c.computer("list", "").is("computers.0.id", "local").is("computers.1", nil)
	})
}

func TestMCPSpawnsContainersThatEndWithTheSession(t *testing.T) {
	at(t, []place{inDocker}, func(s *site) {
		s.write("file", "before")
		s.write(".env", secret)
		base := func() with { return with{"image": testhost.BaseImage, "label": "a box", "kind": "shell"} }
		c := s.mcp("--allow-image", testhost.BaseImage, "--allow-image", "absent:1", "--allow-image", testhost.EmptyImage, "--deny", ".env")
		c.computer("spawn", "box").fails("consent_needs_user", "--allow-provider docker")
		c.computer("spawn", "box", with{"image": "absent:1"}).fails("spawn_image_missing")
		container := c.computer("spawn", "box", base()).ok().is("computer", "box").string("computers.0.container")
		c.computer("list", "").is("computers.1.transport", "docker").is("computers.1.platform", "linux").is("computers.1.owned", true).
			is("computers.1.container", container).is("computers.1.label", "a box").is("computers.1.active", true)
		if !regexp.MustCompile(`^berth-box-[0-9a-f]{6}$`).MatchString(container) || s.ls()[0].ExpiresAt.IsZero() {
			s.Fatal(container, s.ls())
		}
		c.shell("test -d /.berth && cat .env; echo after >file").is("output", "").is("exit_code", 0)

		// It holds a channel only while it is in use.
		attached := func() bool {
			processes, err := s.engine.Run("top", container)
			s.must(err)
			return strings.Contains(processes, "attach")
		}
		if !attached() {
			s.Fatal("nothing is attached to the active computer")
		}
		c.computer("switch", "local").ok()
		s.eventually("the channel to close", func() bool { return !attached() })

		other := s.mcp("--allow-image", testhost.BaseImage)
		other.computer("remove", "box").fails("computer_owned_elsewhere")
		other.computer("spawn", "box", base()).fails("computer_owned_elsewhere")
		other.computer("switch", "box").fails("consent_needs_user")
		c.computer("spawn", "box", base()).fails("name_taken")
		c.call("exec", with{"command": "cat", "background": true, "computer": "box"}).is("id", 1)
		_, err := s.engine.Run("kill", container)
		s.must(err)
		c.call("process", with{"action": "wait", "id": 1}).fails("remote_session_lost").is("error.outcome_unknown", true)
		c.call("process", with{"action": "write", "id": 1, "input": "x"}).fails("remote_session_restarted")
		c.shell("cat file").is("output", "after\n")
		c.computer("remove", "box").is("outcome", "destroyed").is("computer", "local")
		s.sh("berth undo; cat file").prints("before")

		container = c.computer("spawn", "bare", with{"image": testhost.EmptyImage, "kind": "shell"}).ok().string("computers.0.container")
		c.call("exec", with{"command": "ls | wc"}).fails("not_found", "no shell")
		c.call("search", with{"pattern": "before"}).says("file:1:before")
		_, err = s.engine.Run("rm", "-f", container)
		s.must(err)
		c.computer("remove", "bare").is("outcome", "container_gone")

		c.computer("spawn", "left", base()).ok()
		other.computer("spawn", "signalled", base()).ok()
		c.leave().ok()
		other.signal(syscall.SIGHUP)
		if other.end().ok(); len(s.remains())+len(s.ls()) > 0 {
			s.Fatal(s.remains(), s.ls())
		}

		// The next spawn clears up after a session that was killed.
		c = s.mcp("--allow-image", testhost.BaseImage)
		container = c.computer("spawn", "orphan", base()).ok().string("computers.0.container")
		c.signal(syscall.SIGKILL)
		c.end()
		s.mcp("--allow-image", testhost.BaseImage).computer("spawn", "orphan", base()).ok()
		if left := strings.Join(s.remains(), ""); strings.Contains(left, container) || left == "" {
			s.Fatal(left)
		}
	})
}

func TestMCPRegistersAContainerOfTheUsersAndNeverRemovesIt(t *testing.T) {
	at(t, []place{inDocker}, func(s *site) {
		docker := func(args ...string) string {
			s.Helper()
			out, err := s.engine.Run(args...)
			s.must(err)
			return strings.TrimSpace(out)
		}
		name := "users-" + rand.Text()
		docker("run", "-d", "--init", "--name", name, "--network", "none", "-w", "/app", testhost.BaseImage, "sleep", "600")
		s.Cleanup(func() { docker("rm", "-f", name) })
		docker("exec", name, "sh", "-c", "echo the app >/app/f; echo original >/srv/f")

		s.mcp().computer("register", "app", with{"container": name}).fails("consent_needs_user", "--allow-container "+name)
		c := s.mcp("--allow-container", name, "--allow-container", "absent")
		c.computer("register", "app", with{"container": "absent"}).fails("container_gone")
		c.computer("register", "app", with{"container": name}).ok().is("computer", "local").is("computers.0.owned", false).is("computers.0.container", name)
		c.call("exec", with{"command": "cat f; echo changed >/srv/f", "computer": "app"}).says("the app", "Permission denied")
		c.call("search", with{"pattern": "app"}).says("f:1:the app")
		if c.leave().ok(); docker("exec", name, "cat", "/srv/f") != "original" || s.ls()[0].Owned {
			s.Fatal("the policy did not hold in the container, or berth takes that for its own")
		}

		s.sh("berth stop app && berth exec app -- cat f").ok().prints("the app")
		s.mcp().computer("remove", "app").fails("consent_needs_user")
		s.mcp("--allow-computer", "app").computer("remove", "app").is("outcome", "not_spawned")
		if docker("exec", name, "cat", "/app/f") != "the app" || len(s.ls()) > 0 {
			s.Fatal(s.ls())
		}

		s.sh("berth up mine --container " + name).ok()
		docker("kill", name)
		s.sh("berth exec mine -- true").oneLine("not running")
		s.sh("berth rm mine").ok()
	})
}

func TestMCPRegistersAnSSHHostUnderItsPolicy(t *testing.T) {
	at(t, []place{overSSH}, func(s *site) {
		s.write(s.dir+"/bin/ssh", "#!/bin/sh\nexec /usr/bin/ssh -F "+s.sshd.Config+` "$@"`+"\n")
		s.sh("chmod +x ../bin/ssh").ok()
		s.env = append(s.env, "PATH="+s.dir+"/bin:"+scratch+"/bin:/usr/bin:/bin")
		s.write(".env", secret)
		s.write(s.sshd.Home+"/berth/far/.env", secret)

		u := &user{answers: []*mcp.ElicitResult{agrees}}
		c := s.mcpAs(u.client(), nil, "--allow-ssh", s.sshd.Host, "--deny", ".env", "--write", s.outside)
		c.computer("register", "far", with{"transport": "ssh", "host": s.sshd.Host}).ok()
		c.call("exec", with{"command": "pwd; cat .env; touch kept " + s.outside + "/new", "computer": "far"}).says(s.sshd.Home+"/berth/far", ".env: Permission denied", "Read-only")
		c.computer("register", "far", with{"host": s.sshd.Host, "dir": "elsewhere"}).ok()
		u.wasAsked(s.fixture, 1, "on "+s.sshd.Host+", in elsewhere")
		c.call("exec", with{"command": "pwd", "computer": "far"}).is("output", s.sshd.Home+"/elsewhere\n")
		c.leave().ok()

		s.mcp("--allow-computer", "far", "--deny", ".env").computer("switch", "far").ok()
		if !s.exists(s.sshd.Home + "/berth/far/kept") {
			s.Fatal("replacing a computer removed its files")
		}
	})
}
