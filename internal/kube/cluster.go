package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/provider"
)

// address says where machines are. With no kubeconfig, it is the cluster that this process is in.
type address struct{ kubeconfig, context, server, namespace string }

func addressOf(settings map[string]string) address {
	return address{settings["kubeconfig"], settings["context"], settings["server"], settings["namespace"]}
}

// load reads the files each time, and reaches no server.
func (a address) load() (*rest.Config, address, error) {
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(a.kubeconfig)}
	if len(rules.Precedence) == 1 {
		rules.ExplicitPath = a.kubeconfig
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, a, invalid("no cluster is set up: there is no kubeconfig with a current context, and berth is not in a pod with an account; set KUBECONFIG, or --set kubeconfig=FILE")
	} else if err != nil {
		return nil, a, invalid("kubeconfig: %w", err)
	}
	if a.server != "" && a.server != config.Host {
		return nil, a, invalid("the context %q leads to %s, and the machine's cluster is %s; put that back in the kubeconfig", a.context, config.Host, a.server)
	}
	raw, _ := loader.RawConfig() // it has just been read
	namespace, _, _ := loader.Namespace()
	return config, address{a.kubeconfig, cmp.Or(a.context, raw.CurrentContext), config.Host, cmp.Or(a.namespace, namespace, "default")}, nil
}

// locate fills in the settings of an address.
func locate(settings map[string]string) error {
	a := addressOf(settings)
	if a.kubeconfig == "" {
		files := clientcmd.NewDefaultClientConfigLoadingRules().GetLoadingPrecedence()
		if i := slices.IndexFunc(files, func(file string) bool { return file != "" && !filepath.IsAbs(file) }); i >= 0 {
			return invalid("KUBECONFIG has the relative path %s; make it absolute, or use --set kubeconfig=%[1]s", files[i])
		}
		a.kubeconfig = strings.Join(slices.DeleteFunc(files, func(file string) bool { return !fspath.Exists(file) }), ":")
	}
	_, a, err := a.load()
	if err != nil {
		return err
	}
	if faults := validation.IsDNS1123Label(a.namespace); len(faults) > 0 {
		return invalid("namespace: %q is not the name of one", a.namespace)
	}
	for key, value := range map[string]string{"kubeconfig": a.kubeconfig, "context": a.context, "server": a.server, "namespace": a.namespace} {
		if value != "" {
			settings[key] = value
		}
	}
	return nil
}

// cluster is one namespace of one.
type cluster struct {
	address
	config *rest.Config
	stamp  string
	// The clients are not client-go's generated ones, which would link every API group.
	core, batch, networking *rest.RESTClient
}

func (p *Provider) cluster(s provider.Settings) (*cluster, error) {
	a := addressOf(s.Extra)
	p.mu.Lock()
	defer p.mu.Unlock()
	stamp := stampOf(a.kubeconfig)
	if c := p.clusters[a]; c != nil && c.stamp == stamp {
		return c, nil
	}
	c, err := connect(a)
	if err == nil {
		c.stamp, p.clusters[a] = stamp, c
	}
	return c, err
}

func connect(a address) (c *cluster, err error) {
	c = &cluster{}
	if c.config, c.address, err = a.load(); err != nil {
		return nil, err
	}
	// The server's own limits, and the waits after a 429, stand in for the client's.
	c.config.QPS, c.config.UserAgent, c.config.WarningHandler = -1, "berth-provider-kubernetes", rest.NoWarnings{}
	patient := rest.CopyConfig(c.config)
	patient.Wrap(func(next http.RoundTripper) http.RoundTripper { return backingOff{next} })
	client, err := rest.HTTPClientFor(patient)
	if err != nil {
		return nil, invalid("kubeconfig: %w", err)
	}
	scheme := runtime.NewScheme()
	err = errors.Join(core.AddToScheme(scheme), batch.AddToScheme(scheme), networking.AddToScheme(scheme))
	group := func(root string, version schema.GroupVersion) *rest.RESTClient {
		config := rest.CopyConfig(c.config)
		config.APIPath, config.GroupVersion, config.NegotiatedSerializer = root, &version, serializer.NewCodecFactory(scheme).WithoutConversion()
		made, failure := rest.RESTClientForConfigAndClient(config, client)
		err = errors.Join(err, failure)
		return made
	}
	c.core, c.batch, c.networking = group("/api", core.SchemeGroupVersion), group("/apis", batch.SchemeGroupVersion), group("/apis", networking.SchemeGroupVersion)
	return c, err
}

// The resources.
const (
	pods     = "pods"
	events   = "events"
	jobs     = "jobs"
	policies = "networkpolicies"
)

func (c *cluster) request(verb, resource string) *rest.Request {
	client := c.core
	switch resource {
	case jobs:
		client = c.batch
	case policies:
		client = c.networking
	}
	return client.Verb(verb).Namespace(c.namespace).Resource(resource).MaxRetries(0)
}

// failed says what the cluster has answered, and whether that may pass.
func (c *cluster) failed(doing string, err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil
	case !answered:
		return provider.Errorf(provider.Unavailable, "%s: the cluster at %s does not answer: %w", doing, c.server, err)
	case status.Status().Code == http.StatusTooManyRequests || status.Status().Code >= http.StatusInternalServerError:
		return provider.Errorf(provider.Unavailable, "%s: %w", doing, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s: the cluster at %s does not take your credentials; log in to it again: %w", doing, c.server, err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return fmt.Errorf("%s: %w; berth's kubernetes-rbac.yaml has the rights that it needs", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// isRefusal reports whether a request has certainly changed nothing.
func isRefusal(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.Status().Code < http.StatusInternalServerError
	}
	dial, ok := errors.AsType[*net.OpError](err)
	return ok && dial.Op == "dial"
}

// stampOf changes when a kubeconfig does, as it may for a new token.
func stampOf(kubeconfig string) (stamp string) {
	for _, file := range filepath.SplitList(kubeconfig) {
		if info, err := os.Stat(file); err == nil {
			stamp += fmt.Sprint(info.ModTime().UnixNano(), info.Size(), ";")
		}
	}
	return stamp
}
