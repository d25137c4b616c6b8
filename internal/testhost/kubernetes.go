package testhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
)

// KubernetesVersion is the release that berth is tested and measured against.
const KubernetesVersion = "1.34"

// The images of a [Kubernetes]. None comes from a registry.
const (
	// PodImage is [BaseImage].
	PodImage = "localhost/base:test"
	// BusyboxImage has all of BusyBox's commands, and NoShellImage only /bin/busybox.
	BusyboxImage = "localhost/busybox:test"
	NoShellImage = "localhost/no-shell:test"
	// PodDesktopImage is [DesktopBase] without its browser and OpenGL, once it has been added.
	PodDesktopImage = "localhost/desktop:test"
)

// NodeAddress is the node's, in its own network.
const NodeAddress = "192.0.2.1"

// Kubernetes is a private cluster of one node, with no network beyond its own. It ignores
// NetworkPolicies, and ends when this process does.
type Kubernetes struct {
	// Server is the URL of its API on this machine's loopback, and Config an administrator's kubeconfig for that.
	Server, Config string
	// Certificates has ca.crt, and the server's own server.crt and server.key.
	Certificates string

	box   *box
	relay net.Listener
}

// StartKubernetes starts one.
func StartKubernetes() (*Kubernetes, error) {
	programs := filepath.Join(startCache, "berth-peers", "kubernetes-"+KubernetesVersion)
	if !fspath.Exists(programs+"/bin/kubelet") || !fspath.Exists("/usr/lib/cni/bridge") {
		return nil, fmt.Errorf("%w: install containernetworking-plugins, and run `micromamba create -p %s -c conda-forge kubernetes-{server,node,client}=%s etcd`",
			errMissing, programs, KubernetesVersion)
	}
	b, err := startBox("k8s-up.sh", []string{"K8S_BIN=" + programs + "/bin"}, "containerd", "runc", "busybox", "openssl", "iptables", "mmdebstrap")
	if err != nil {
		return nil, err
	}
	k := &Kubernetes{box: b, Config: b.dir + "/outside.kubeconfig", Certificates: b.dir + "/pki"}
	if k.relay, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, errors.Join(err, b.close())
	}
	go k.serveRelay()
	k.Server = "https://" + k.relay.Addr().String()
	inside, err := os.ReadFile(b.dir + "/kubeconfig")
	if err == nil {
		err = os.WriteFile(k.Config, []byte(strings.Replace(string(inside), "https://"+NodeAddress+":6443", k.Server, 1)), 0o600)
	}
	if err == nil {
		err = k.addImage(PodImage, baseTarball)
	}
	if err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (k *Kubernetes) serveRelay() {
	for {
		near, err := k.relay.Accept()
		if err != nil {
			return
		}
		go func() {
			far, err := k.box.dial(NodeAddress + ":6443")
			if err != nil {
				_ = near.Close()
				return
			}
			pass := func(to, from net.Conn) {
				_, _ = io.Copy(to, from)
				_ = to.Close()
			}
			go pass(near, far)
			pass(far, near)
		}()
	}
}

func (k *Kubernetes) addImage(name string, tarball func() (string, error), leaveOut ...string) error {
	path, err := tarball()
	if err == nil {
		args := append([]string{path, name}, leaveOut...)
		_, err = output(func(ctx context.Context) *exec.Cmd { return k.box.command(ctx, "load", args...) })
	}
	return err
}

// AddDesktopImage adds [PodDesktopImage].
func (k *Kubernetes) AddDesktopImage() error {
	return k.addImage(PodDesktopImage, func() (string, error) { return desktopTarball() },
		"./usr/lib/chromium", "./usr/lib/*/dri", "./usr/lib/*/libLLVM*", "./usr/lib/*/libz3*")
}

// Close ends the cluster and its pods, and removes its files.
func (k *Kubernetes) Close() error { return errors.Join(k.relay.Close(), k.box.close()) }

// Command returns kubectl, set to use this cluster and no settings of the user's.
func (k *Kubernetes) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, k.box.dir+"/bin/kubectl", args...)
	cmd.Env = []string{"KUBECONFIG=" + k.Config, "HOME=" + k.box.dir}
	return cmd
}

// Run runs kubectl, and returns its output without the space around it.
func (k *Kubernetes) Run(args ...string) (string, error) {
	return output(func(ctx context.Context) *exec.Cmd { return k.Command(ctx, args...) })
}

// OnNode is Run for any program, in the node's namespaces.
func (k *Kubernetes) OnNode(argv ...string) (string, error) {
	return output(func(ctx context.Context) *exec.Cmd { return k.box.command(ctx, "enter", argv...) })
}

var sharedKubernetes = lazily(StartKubernetes)

// Cluster returns the one that this process's tests share. See [CloseAll].
func Cluster(tb testing.TB) *Kubernetes {
	tb.Helper()
	return sharedKubernetes(tb)
}

var pluginOnce = sync.OnceValues(func() (string, error) { return buildProgram("berth-provider-kubernetes") })

// KubernetesPlugin is [Guest] for the plugin.
func KubernetesPlugin(tb testing.TB) string {
	tb.Helper()
	path, err := pluginOnce()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}
