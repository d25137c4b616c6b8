package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/testhost"
)

func TestAllowAppliesToALiveMachine(t *testing.T) {
	at(t, everyPlace, func(s *site) {
		first, second := newHostServer(s.fixture), newHostServer(s.fixture)
		s.up()
		own, _ := s.serve()
		waiting := s.start("berth", "exec", "dev", "--", "sh", "-c", "echo ready; read x; "+perlGet(first.address, "/", ""))
		waiting.awaitReady()
		s.in(perlGet(first.address, "/", "")).fails()

		s.exec("berth", "allow", "dev", first.address).ok().quiet()
		waiting.proceed()
		waiting.wait().ok().prints(first.word)
		s.in(perlAsk(own)).ok().prints("answered")
		const cure = "blocked denied.test:80; allow it with `berth allow dev denied.test`"
		if r := s.in(perlGet("denied.test:80", "/", "")).fails().says(cure); !strings.Contains(r.out, cure) {
			s.Fatalf("want the command to be told too, got %v", r)
		}

		s.exec("berth", "stop", "dev").ok()
		s.in(perlGet(first.address, "/", "")).ok().prints(first.word)
		if s.in(perlGet(second.address, "/", "")).fails(); second.requests.Load() != 0 {
			s.Fatal("a port that is not allowed has been reached")
		}
		s.exec(s.upArgs("dev", "--allow-host", "@github")...).oneLine("`berth allow dev @github`")
		s.exec("berth", "allow", "dev", "a b").oneLine("want one host")
		s.exec("berth", "allow", "nobody", "example.test").oneLine("nobody")
	})
}

func TestFailedSetupAdvisesTheFlag(t *testing.T) {
	at(t, []place{onThisHost[0], overSSH}, func(s *site) {
		s.sh("git commit -q --allow-empty -m first").ok()
		flags := []string{"--checkout", "--allow-host", "allowed.test", "--setup", perlGet("denied.test:80", "/", "")}
		if s.provider == "ssh" {
			flags = append(flags, "--dir", s.home+"/own")
		}
		r := s.exec(s.upArgs("dev", flags...)...)
		if r.exits(125).says("berth: blocked denied.test:80; allow it with --allow-host denied.test", "the setup failed"); strings.Contains(r.err, "berth allow") {
			s.Fatal(r)
		}
	})
}

func TestCommandsKeepNoiseToThemselves(t *testing.T) {
	at(t, onThisHost[1:2], func(s *site) {
		s.up("--allow-host", "allowed.test")
		s.in("mkfifo go done; for i in 1 2; do read _ <go; " + perlGet("denied$i.test:80", "/", "") + "; echo >done; done >/dev/null 2>&1 &").ok()
		const unattended = "echo >go; read _ <done; "
		s.sh(unattended + "berth exec dev -- true").ok().says("blocked denied1.test")
		if r := s.sh(unattended + "berth screenshot dev").says("has no desktop"); strings.Contains(r.err, "blocked") {
			s.Fatal(r)
		}
		s.sh("git commit -q --allow-empty -m first; berth up copy --checkout; berth stop copy").ok().says("partial enforcement")
		s.sh("berth ls | cut -d' ' -f1").prints("NAME\ncopy\ndev")
		if r := s.sh("berth rm copy").ok(); r.err != "" {
			s.Fatal(r)
		}
	})
}

func TestMachineUsesASecretThatIsStoredNowhere(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		server := newHostServer(s.fixture)
		flags := []string{"--env", "TOKEN", "--secret", "TOKEN@" + server.address}
		if s.exec(s.upArgs("dev", flags...)...).oneLine("TOKEN is not set"); len(s.ls()) != 0 {
			s.Fatal("a machine was made without its secret")
		}
		without := slices.Clone(s.env)
		s.env = append(s.env, "TOKEN="+secret)
		s.up(flags...)
		use := perlGet(server.address, "/", "Authorization: $TOKEN")
		if s.in(use).ok().prints(server.word + " " + config.Placeholder("TOKEN")); server.authorization.Load() != secret {
			s.Fatalf("the server got %q", server.authorization.Load())
		}
		if r := s.in("env; grep -rs dummy-secret /.berth/machine.json /.berth/state ~"); leaked(r) {
			s.Fatalf("the value is in the machine: %v", r)
		}
		stores := s.home
		if s.sshd != nil {
			stores += " " + s.sshd.Home + "/.local/state"
		}
		s.sh("grep -rlF -D skip " + secret + " " + stores).prints("")

		s.exec("berth", "stop", "dev").ok()
		with := s.env
		s.env = without
		s.in(use).fails().says("TOKEN")
		s.env = with
		s.in(use).ok()
	})
}

func TestMachineReachesNamesOverTLS(t *testing.T) {
	at(t, []place{onThisHost[0], inDocker}, func(s *site) {
		n := newInternet(s.fixture)
		n.serveRepository()
		s.env = append(s.env, "TOKEN="+secret)
		s.up("--allow-host", "allowed.test", "--secret", "TOKEN@api.test")
		for _, host := range []string{"allowed.test", "api.test"} {
			s.in(`git -c http.extraHeader="Authorization: $TOKEN" ls-remote https://` + host + `/repo.git main | cut -f2`).ok().prints("refs/heads/main").quiet()
		}
		if !n.got("api.test", secret) || n.got("allowed.test", secret) {
			s.Fatalf("the servers got %q", n.credentials)
		}
		s.in("git ls-remote https://denied.test/repo.git").fails().says("blocked denied.test:443")
		n.sawNothingDenied()
	})
}

func TestPodmanMachineReachesNames(t *testing.T) {
	at(t, []place{inDocker}, func(s *site) {
		s.engine = testhost.Podman(s)
		s.env = append(s.env, "DOCKER_HOST="+s.engine.Host)
		n := newInternet(s.fixture)
		s.exec(s.upArgs("dev", "--allow-host", "allowed.test")...).ok()
		s.in(perlGet("allowed.test:80", "/hello", "")).ok().prints("hello")
		s.in(perlGet("denied.test:80", "/hello", "")).fails()
		n.sawNothingDenied()
	})
}

func TestOnlyALocalMachineHasEgressWithoutACaller(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		server := newHostServer(s.fixture)
		s.up("--allow-host", server.address)
		s.in("(until test -e go; do sleep 0.01; done; " + perlGet(server.address, "/", "") + " >part; mv part got) >/dev/null 2>&1 &").ok()
		s.write("go", "")
		s.eventually("the job to end", func() bool { return s.exists("got") })
		if reached := strings.Contains(s.read("got"), server.word); reached != (s.provider == "local") || !reached && server.requests.Load() != 0 {
			s.Fatalf("the job got %q", s.read("got"))
		}
	})
}

func TestConnectionOutlastsAnotherCaller(t *testing.T) {
	at(t, []place{overSSH}, func(s *site) {
		server := newHostServer(s.fixture)
		s.up("--allow-host", server.address)
		older := s.start("berth", "exec", "dev", "--", "sh", "-c", "echo ready; read x")
		older.awaitReady()
		r := s.start("berth", "exec", "dev", "--", "perl", "-MIO::Socket::INET", "-e", `$| = 1; $c = IO::Socket::INET->new($ARGV[0]);
			print $c "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"; <$c>; print "ready\n"; <STDIN>;
			print $c "GET / HTTP/1.0\r\n\r\n"; print scalar grep /`+server.word+`/, <$c>`, server.address)
		r.awaitReady()
		older.proceed()
		older.wait().ok()
		r.proceed()
		r.wait().ok().prints("2")
	})
}

func TestMachinesNarrowDoors(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		socket, inside, outside := s.outside+"/one", freePort(s.fixture), freePort(s.fixture)
		unixServer(s.fixture, socket)
		s.exec(s.upArgs("dev", "--socket", socket, "--publish", outside+":"+inside)...).ok()
		s.in(perlUnix(socket)).ok().prints("one asked")
		r := s.start("berth", "exec", "dev", "--", "sh", "-c", perlWeb(inside)+"; read x")
		r.awaitReady()
		if got := fetchFromHost(s.fixture, outside); got != "served" {
			s.Fatalf("got %q", got)
		}
		r.proceed()
		r.wait().ok()
	})
}

func TestAllowRefusesAMachineWithAWholeNetwork(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.up("--net", "host")
		s.exec("berth", "allow", "dev", "example.test").oneLine("reaches every host already")
	})
}
