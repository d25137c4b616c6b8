package docker_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/berth-sh/berth/internal/docker"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
)

func (r *rig) containerID() string { return r.docker("inspect", "-f", "{{.Id}}", r.spec.Handle) }

func TestRestartCoversTheProjectAsItIsNow(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.write(".vscode/tasks.json", "")
		r.spec.Policy.Deny, r.spec.Policy.Env = []string{"**/.env"}, []string{"TOKEN=dummy"}
		r.spec.Settings.Private = []string{"target"}
		r.up().want(`echo 1 >~/own; echo 2 >target/own`, "")
		const kept = `cat ~/own target/own; echo $TOKEN`
		first := r.containerID()
		r.stop()
		r.dial().want(kept, "1\n2\ndummy")
		if r.containerID() != first {
			r.Error("the container was replaced for nothing")
		}

		r.stop()
		r.must(os.RemoveAll(r.path(".vscode")))
		r.write(".envrc", "")
		r.write("sub/.env", "dummy")
		var dials sync.WaitGroup
		for range 3 {
			dials.Go(func() {
				if _, err := r.tryDial(); err != nil {
					r.Error(err)
				}
			})
		}
		dials.Wait()
		sh := r.dial()
		sh.want(kept, "1\n2\ndummy")
		sh.refuses("echo >.envrc", "grep dummy sub/.env", "ls .vscode", "touch /.berth/new")
		if containers, images := r.labelled("ps", "-a"), r.labelled("images"); len(containers) != 1 || len(images) != 1 {
			r.Errorf("want one of each; there are the containers %s and the images %s", containers, images)
		}
	})
}

func TestReplacementSurvivesBeingCutShortAtAnyStep(t *testing.T) {
	r := onDocker(t)
	r.up().want(`echo kept >~/own`, "")
	r.stop()
	r.write(".envrc", "")
	// Nothing is undone after an error, so an engine that falls silent stands for a kill.
	var left atomic.Int32
	r.intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if req.Method == http.MethodGet || req.Method == http.MethodHead || strings.Contains(req.URL.Path, "/exec") || left.Add(-1) >= 0 {
			return false
		}
		http.Error(w, "cut", http.StatusServiceUnavailable)
		return true
	})
	for steps := int32(0); ; steps++ {
		left.Store(steps)
		m, err := r.tryDial()
		if err != nil {
			wantError(r, err, provider.Unavailable, "cut")
			continue
		}
		if steps < 6 {
			r.Errorf("it took only %d steps", steps)
		}
		sh := shell{m, r}
		sh.want(`cat ~/own`, "kept")
		sh.refuses("echo >.envrc")
		if containers := r.labelled("ps", "-a"); len(containers) != 1 {
			r.Errorf("there are the containers %s", containers)
		}
		return
	}
}

func TestDeepImageIsFlattened(t *testing.T) {
	r := onDocker(t)
	r.p, r.spec.Settings.Image = docker.WithMaxLayers(1), "berth-env:test"
	r.spec.Run = `a "b" ${c` // which becomes a label
	id := r.docker("create", "-e", `ODD=a "b" $c\`, testhost.EmptyImage, "none")
	r.docker("commit", id, r.spec.Settings.Image)
	r.must(r.up().WriteFile(r.ctx, "/root/own", []byte("kept")))
	r.stop()
	r.write(".envrc", "")
	if own, err := r.dial().ReadFile(r.ctx, "/root/own"); string(own) != "kept" {
		r.Errorf("the machine's file holds %q: %v", own, err)
	}
	if got := r.docker("inspect", "-f", `{{len .RootFS.Layers}} {{.Config.Env}}`, r.labelled("images")[0]); !strings.HasPrefix(got, "1 ") || !strings.Contains(got, `ODD=a "b" $c\`) {
		r.Errorf("the image's layers and variables are %s", got)
	}
}

func TestPlantedLinkIsNotFollowed(t *testing.T) {
	r := onDocker(t)
	for _, name := range []string{".vscode/a", "../secrets/key", "../out/sub/a"} {
		r.write(name, "dummy")
	}
	r.spec.Policy.Write = []string{"../out", "../out/sub"}
	r.spec.Settings.Private = []string{"web/target"}
	r.up()
	r.stop()
	plant := func(name string) {
		r.must(os.RemoveAll(r.path(name)))
		r.must(os.Symlink(r.path("../secrets"), r.path(name)))
	}
	plant(".vscode")
	sh := r.dial()
	sh.want("readlink .vscode", r.path("../secrets"))
	sh.refuses("cat .vscode/key", "cat ../secrets/key")

	r.stop()
	plant("web")
	_, err := r.tryDial()
	wantError(r, err, "", r.path("web")+" is a symbolic link")
	r.host("test", "!", "-e", "../secrets/target")

	plant("../out/sub")
	_, err = r.tryDial()
	wantError(r, err, "", "link "+r.path("../out/sub"))

	plant(".")
	_, err = r.tryDial()
	wantError(r, err, "", r.dir+" is a symbolic link")
}

func TestLinkInTheContainerAboveTheProjectStopsAStart(t *testing.T) {
	r := onDocker(t)
	above := filepath.Dir(r.dir)
	r.must(r.up().Command(r.ctx, "sh", "-ec", `mv $0 /elsewhere; ln -s /elsewhere $0`, above).Run())
	r.stop()
	_, err := r.tryDial()
	wantError(r, err, "", above+" has become a symbolic link")
}

func TestAnotherProjectAroundTheDirectoryIsADifferentWorkspace(t *testing.T) {
	r := onDocker(t)
	r.must(r.tryCreate())
	r.host("git", "init", "-q", "..")
	_, err := r.tryDial()
	wantError(r, err, provider.DifferentWorkspace, r.dir)
}
