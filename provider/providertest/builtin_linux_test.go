package providertest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
	"github.com/berth-sh/berth/provider/providertest"
)

func TestMain(m *testing.M) {
	code := m.Run()
	if err := testhost.CloseAll(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// conform runs the checks in a home and a project of their own.
func conform(t *testing.T, name string, settings provider.Settings) {
	options := berth.FleetOptions{}
	if name != "local" {
		options.Guest = testhost.Guest(t)
	}
	dir := testhost.Dir(t)
	settings.Dir = dir + "/project"
	for _, dir := range []string{dir + "/home", settings.Dir} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("HOME", dir+"/home")
	t.Setenv("BERTH_HOME", dir+"/home/berth")
	providertest.TestProvider(t, options, berth.Environment{Provider: name, Settings: settings})
}

func TestLocal(t *testing.T) { conform(t, "local", provider.Settings{}) }

func TestSSH(t *testing.T) {
	host := testhost.OwnSSH(t, testhost.SSHDOptions{})
	conform(t, "ssh", provider.Settings{Host: host.Host, SSHConfig: host.Config})
}

func TestPlainSSH(t *testing.T) {
	host := testhost.OwnSSH(t, testhost.SSHDOptions{System: "Plan9"})
	conform(t, "ssh", provider.Settings{Host: host.Host, SSHConfig: host.Config, Unconfined: true})
}

// The example is in Python, and can only execute.
func TestExecuteOnlyPlugin(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		testhost.Missing(t, "python3")
	}
	examples, err := filepath.Abs("../../docs/examples")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", examples+":/usr/bin:"+os.Getenv("PATH"))
	t.Chdir(t.TempDir())
	conform(t, "folder", provider.Settings{Unconfined: true, Extra: map[string]string{"root": testhost.Dir(t)}})
}

func TestDocker(t *testing.T) {
	conform(t, "docker", provider.Settings{Engine: testhost.Engine(t).Host, Image: testhost.BaseImage})
}

func TestPodman(t *testing.T) {
	conform(t, "docker", provider.Settings{Engine: testhost.Podman(t).Host, Image: testhost.BaseImage})
}
