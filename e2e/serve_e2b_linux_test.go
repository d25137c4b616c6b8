package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-sh/berth/internal/testhost"
)

var inBothTiers = []place{onThisHost[0], onThisHost[2]}

func TestTheE2BSDK(t *testing.T) {
	at(t, append([]place{inDocker}, inBothTiers...), func(s *site) {
		template := "base"
		if s.provider == "docker" {
			template = "image"
			s.write(userFile, "[templates.image]\nimage = '"+testhost.BaseImage+"'\n")
		}
		h := s.serveHTTP()
		h.node([]string{"TEMPLATE=" + template, fmt.Sprint("HAS_HOME_USER=", s.namespaces())}, "--test-reporter=tap", "testdata/e2b.cjs").ok().says("# pass 15\n")
		s.eventually("the sweep", func() bool { return len(s.ls()) == 0 })
		h.end(syscall.SIGTERM).ok()
		if left := s.remains(); len(left) > 0 {
			s.Fatalf("left behind: %q", left)
		}
	})
}

func TestSandboxesAndTheirProcessesOutliveTheServer(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		h := s.serveHTTP()
		var id, pid, brief string
		_, err := fmt.Sscan(h.sdk(`const box = await Sandbox.create({ metadata: { a: "b" } });
			const command = await box.commands.run("until [ -e go ]; do sleep 0.05; done; echo unheard; touch said; read a; echo $a", { background: true, stdin: true, timeoutMs: 0 });
			console.log(box.sandboxId, String(command.pid), (await Sandbox.create()).sandboxId)`).ok().out, &id, &pid, &brief)
		s.must(err)
		before := h.call("GET", "/sandboxes/"+id, "").exits(http.StatusOK).out
		h.restart()
		h.call("POST", "/sandboxes/"+brief+"/timeout", `{"timeout": 2}`).exits(http.StatusNoContent)
		h.end(syscall.SIGKILL)
		s.exec("berth", "exec", id, "--", "sh", "-c", "touch go; until [ -e said ]; do sleep 0.05; done").ok()

		h.begin("--listen", strings.TrimPrefix(h.url, "http://"))
		h.call("GET", "/sandboxes/"+id, "").prints(strings.TrimSpace(before))
		h.sdk(`const box = await Sandbox.connect("` + id + `"), command = await box.commands.connect(` + pid + `);
			await command.sendStdin("heard\n");
			console.log((await command.wait()).stdout)`).ok().prints("unheard\nheard")
		s.eventually("the timeout of the other", func() bool { return len(s.ls()) == 1 })
	})
}

func TestTheBaseTemplateHasNoneOfTheUsersFiles(t *testing.T) {
	at(t, inBothTiers, func(s *site) {
		files := []string{s.home + "/notes", s.project + "/notes", s.outside + "/notes"}
		for _, file := range files {
			s.write(file, secret)
		}
		s.write(s.home+"/shared/data", "for all")
		s.env = append(s.env, "GOPATH="+s.home+"/go")
		look := "cat " + strings.Join(files, " ") + "; ls " + s.project + " " + s.outside + "; echo x >" + files[2] + "; echo x >/etc/berth-test"
		if r := s.run(look); strings.Count(r.out, secret) != len(files) {
			s.Fatalf("the control, an ordinary sandbox, does not read them: %v", r)
		}
		h := s.serveHTTP("--read", "~/shared")
		b, neighbour := h.create(""), h.create("")
		theirs := strings.TrimSpace(neighbour.shell("echo " + secret + " >own; pwd").ok().out)
		b.shell(look + "; cat " + theirs + "/own ~/../../../../serve/key; echo $GOPATH; ls -A ~").prints("")
		for _, file := range append(files, theirs+"/own") {
			if r := b.envd("GET", "/files?path="+file, nil); r.code == http.StatusOK || leaked(r.result) {
				s.Fatalf("the API reads %s: %v", file, r)
			}
		}
		b.shell("cat " + s.home + "/shared/data && ! touch " + s.home + "/shared/new").ok().prints("for all")
		if s.read(files[2]) != secret || s.exists("/etc/berth-test") {
			s.Fatal("it has written a file of the host's")
		}
		if s.namespaces() {
			b.shell("whoami; ls /home; ls -A " + s.home).ok().prints("user\nuser\nshared")
		}
		b.shell("echo one >f").ok()
		s.sh("berth checkpoint --on " + b.ID + " >/dev/null && berth exec " + b.ID + " -- rm f && berth undo --on " + b.ID).ok()
		b.shell("cat f").ok().prints("one")
	})
}

func TestTemplatesOfADirectoryAndOfACheckout(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.write("a", "committed")
		s.sh("git add a && git commit -qm first && echo hidden >.env").ok()
		s.write(userFile, fmt.Sprintf("[templates.here]\ndir = %q\n[templates.copy]\ncheckout = %[1]q\nsetup = 'echo done >/tmp/setup'\n", s.project))
		h := s.serveHTTP("--deny", "**/.env")
		here := h.create(`{"templateID": "here"}`)
		here.envd("POST", "/files?path=a", strings.NewReader("changed")).exits(http.StatusOK)
		here.shell("cat .env; true").prints("")
		s.sh("cat a; berth undo >/dev/null; cat a").ok().prints("changedcommitted")

		own := h.create(`{"templateID": "copy"}`)
		own.shell("cat /tmp/setup a; echo work >b").ok().prints("done\ncommitted")
		h.call("DELETE", "/sandboxes/"+own.ID, "").exits(http.StatusNoContent)
		h.call("DELETE", "/sandboxes/"+here.ID, "").exits(http.StatusNoContent)
		s.sh("git show berth/" + own.ID + ":b; cat a").ok().prints("work\ncommitted")

		s.up()
		h.call("DELETE", "/sandboxes/dev", "").exits(http.StatusNotFound)
		h.call("GET", "/v2/sandboxes", "").prints("[]")
		for template, reason := range map[string]string{"dir = 'nowhere'": "is not a directory", "setup = 'make'": "need a checkout", "imgae = 'x'": `unknown key "bad.imgae"`} {
			s.write(userFile, "[templates.bad]\n"+template)
			s.sh("berth serve --listen 127.0.0.1:0").exits(125).says("config.toml", reason)
		}
		s.write(userFile, "")
	})
}

func TestABareTemplateHasSecretsAndADesktopHereAndOverSSH(t *testing.T) {
	at(t, []place{onThisHost[0], overSSH}, func(s *site) {
		s.withDesktops()
		server, template := newHostServer(s.fixture), "[templates.base]\ndesktop = true\n"
		if s.sshd != nil {
			template += fmt.Sprintf("host = %q\nssh_config = %q\n", s.sshd.Host, s.sshd.Config)
		}
		s.write(userFile, template)
		s.write("notes", secret)
		s.env = append(s.env, "TOKEN="+secret)
		h := s.serveHTTP("--secret", "TOKEN@"+server.address)
		b := h.create("")
		b.envd("POST", "/files?path=/home/user/get", strings.NewReader(perlGet(server.address, "/", "Authorization: $TOKEN"))).exits(http.StatusOK)
		r := h.sdk(`const box = await Sandbox.connect("` + b.ID + `");
			console.log((await box.commands.run("sh get; env; cat ` + s.project + `/notes; xdotool getdisplaygeometry")).stdout)`)
		if r.ok().says(server.word, "1280 800"); leaked(r) || server.authorization.Load() != secret {
			s.Fatalf("the server got %q, and the client %v", server.authorization.Load(), r)
		}
	})
}

func TestTheServersPolicyIsTheCeiling(t *testing.T) {
	at(t, inBothTiers[:1], func(s *site) {
		first, second := newHostServer(s.fixture), newHostServer(s.fixture)
		reaches := func(b *box) (ports string) {
			for _, server := range []*hostServer{first, second} {
				ports += fmt.Sprint(b.shell("curl -sf --noproxy '*' http://localhost:"+server.port).code == 0, " ")
			}
			return ports
		}
		only := func(port string) string {
			return `{"network": {"denyOut": ["0.0.0.0/0"], "allowOut": ["localhost:` + port + `"]}}`
		}
		check := func(h *served, want map[string]string) {
			for body, want := range want {
				if got := reaches(h.create(body)); got != want {
					s.Errorf("with %q it reaches %s, want %s", body, got, want)
				}
			}
		}
		s.write(userFile, "allow_hosts = ['localhost:"+first.port+"']")
		h := s.serveHTTP()
		check(h, map[string]string{"": "true false ", `{"allow_internet_access": false}`: "false false "})
		h.call("POST", "/v2/sandboxes", only(second.port)).exits(http.StatusBadRequest).says("does not allow localhost:" + second.port)
		h.call("POST", "/sandboxes", `{"allow_internet_access": true}`).exits(http.StatusCreated) // an older SDK's default

		s.write(userFile, "net = 'host'")
		check(h, map[string]string{`{"allow_internet_access": true}`: "true true ", only(second.port): "false true "})
		// Its ports are the host's too, and a visitor gets only its own.
		online := h.create("")
		port := freePort(s.fixture)
		online.shell("python3 -m http.server -b 127.0.0.1 " + port + " >/dev/null 2>&1 &").ok()
		s.eventually("its server", func() bool {
			return h.request("GET", "/", nil, "Host: "+port+"-"+online.ID+".localhost").code == http.StatusOK
		})
		h.request("GET", "/", nil, "Host: "+first.port+"-"+online.ID+".localhost").exits(http.StatusBadGateway)
		h.request("GET", "/", nil, "Host: "+port+"-"+h.create("").ID+".localhost").exits(http.StatusBadGateway)
	})
}

func TestAServerWithLessDoesNotServeAnEarlierOnesSandboxes(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		h := s.serveHTTP("--allow-host", "*.wide.test")
		wide, paused := h.create(""), h.create("")
		narrow := h.create(`{"envVars": {"A": "b"}, "network": {"denyOut": ["0.0.0.0/0"], "allowOut": ["one.wide.test"]}}`)
		s.sh("berth allow " + narrow.ID + " chosen.test").ok()
		h.call("POST", "/sandboxes/"+paused.ID+"/pause", "").exits(http.StatusNoContent)
		s.write(s.outside+"/key", h.key)

		h.restart("--allow-host", "*.wide.test", "--token-file", s.outside+"/key")
		wide.envd("GET", "/health", nil).exits(http.StatusNoContent)

		h.restart("--allow-host", "one.wide.test")
		narrow.envd("GET", "/health", nil).exits(http.StatusNoContent)
		wide.envd("GET", "/health", nil).exits(http.StatusForbidden).says("has --allow-host *.wide.test")
		h.call("POST", "/sandboxes/"+wide.ID+"/timeout", `{"timeout": 600}`).exits(http.StatusForbidden)
		h.call("POST", "/sandboxes/"+paused.ID+"/connect", "").exits(http.StatusForbidden)
		h.call("DELETE", "/sandboxes/"+wide.ID, "").exits(http.StatusNoContent)
		h.end(syscall.SIGTERM).says(paused.ID + " has more than this server's policy")
	})
}

// Python's synchronous SDK polls for changes, and newer ones stream input.
func TestTheCallsOfOtherSDKs(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		h := s.serveHTTP()
		b := h.create("", "Idempotency-Key: once")
		if again := h.create("", "Idempotency-Key: once"); again.ID != b.ID || len(s.ls()) != 1 {
			s.Fatalf("a repeated request has made %s beside %s", again.ID, b.ID)
		}
		unary := func(method, body string) response {
			return b.envd("POST", method, strings.NewReader(body), "Content-Type: application/json")
		}
		watcher := unary("/filesystem.Filesystem/CreateWatcher", `{"path": "."}`).exits(http.StatusOK).out
		b.shell("mkdir new").ok()
		s.eventually("the event", func() bool {
			return strings.Contains(unary("/filesystem.Filesystem/GetWatcherEvents", watcher).exits(http.StatusOK).out, `{"name":"new","type":"EVENT_TYPE_CREATE"}`)
		})
		unary("/filesystem.Filesystem/RemoveWatcher", watcher).exits(http.StatusOK)
		unary("/filesystem.Filesystem/GetWatcherEvents", watcher).exits(http.StatusNotFound).says(`"not_found"`)

		stream := func(method string, messages ...string) response {
			var body strings.Builder
			for _, m := range messages {
				body.WriteString("\x00\x00\x00\x00" + string([]byte{byte(len(m))}) + m)
			}
			return b.envd("POST", "/process.Process/"+method, strings.NewReader(body.String()), "Content-Type: application/connect+json", "Keepalive-Ping-Interval: 1")
		}
		started := make(chan response)
		go func() {
			started <- stream("Start", `{"tag": "t", "process": {"cmd": "sh", "args": ["-c", "read a; sleep 1.5; echo $a"]}}`)
		}()
		s.eventually("the process", func() bool { return strings.Contains(unary("/process.Process/List", "{}").out, `"tag":"t"`) })
		stream("StreamInput", `{"start": {"process": {"tag": "t"}}}`, `{"data": {"input": {"stdin": "aA=="}}}`, `{"keepalive": {}}`, `{"data": {"input": {"stdin": "aQo="}}}`).
			prints("\x00\x00\x00\x00\x02{}\x02\x00\x00\x00\x02{}")
		(<-started).says(`{"keepalive":{}}`, `{"stdout":"aGkK"}`, `"exitCode":0`)
		stream("Start", `{"process": 5}`).says(`"invalid_argument"`, "/process")
		b.envd("POST", "/process.Process/List", nil, "Content-Type: application/proto").exits(http.StatusUnsupportedMediaType)
	})
}
