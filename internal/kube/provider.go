// Package kube makes machines that are pods. Only its own program links it.
//
// A machine is three objects. A Job that runs nothing is its timer, and owns the Pod, which
// owns a NetworkPolicy. So the cluster removes all of them at the deadline, with no berth there.
package kube

import (
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/provider"
	"github.com/berth-sh/berth/provider/plugin"
)

// Provider is the kubernetes provider.
type Provider struct {
	mu       sync.Mutex
	clusters map[address]*cluster
}

// New returns the provider.
func New() *Provider {
	// client-go logs the end of each stream as three errors. Real ones are returned too.
	klog.SetLogger(logr.Discard())
	return &Provider{clusters: map[address]*cluster{}}
}

// Describe implements [provider.Provider].
func (*Provider) Describe() provider.Description {
	return provider.Description{ID: "berth/kubernetes", Version: "1", Declared: capability.OfGuest()}
}

// startLimit is for a pod to run, with the pulling of its image.
const startLimit = 10 * time.Minute

// Options describe the plugin.
var Options = plugin.Options{
	Name: "kubernetes", Title: "Kubernetes", CreateTimeout: maxNodeWait + startLimit + 5*time.Minute,
	// The last ones are for the programs that a kubeconfig gets its tokens from.
	Env: []string{"KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "POD_NAMESPACE", "AWS_*", "AZURE_*", "AAD_*", "GOOGLE_*", "CLOUDSDK_*"},
	Settings: map[string]plugin.Setting{
		"kubeconfig":             {Description: "the kubeconfig; by default kubectl's, or else the account of the pod that berth is in", Path: true},
		"context":                {Description: "its context; by default the current one"},
		"server":                 {Description: "the address that the context must have; by default the one it has when a machine is made"},
		"namespace":              {Description: "by default the context's"},
		"image":                  {Description: "the image, unless --image names one; by default " + defaultImage},
		"pull_policy":            {Description: "Always, IfNotPresent or Never; by default the cluster's choice"},
		"pull_secrets":           {Description: "the names of Secrets for the registry, with commas between them"},
		"loader_image":           {Description: "an image with sh, which brings berth into one that has none; by default " + defaults["loader_image"]},
		"runtime_class":          {Description: "a RuntimeClass, such as gvisor or kata"},
		"rely_on_network_policy": {Description: "true accepts a pod in which berth cannot sandbox, as under gVisor, so that only the cluster keeps it off the network"},
		"node_selector":          {Description: "labels that the node must have, as in pool=agents,disk=ssd"},
		"wait_for_node":          {Description: "how long an unschedulable pod may wait for an autoscaler, up to 15m; by default not at all"},
		"user":                   {Description: "the user and group ID; by default " + defaults["user"]},
		"cpu_request":            {Description: "by default " + defaults["cpu_request"]},
		"cpu_limit":              {Description: "by default " + defaults["cpu_limit"]},
		"memory_request":         {Description: "by default " + defaults["memory_request"]},
		"memory_limit":           {Description: "unless --memory sets it; by default " + defaults["memory_limit"]},
		"disk_request":           {Description: "by default " + defaults["disk_request"]},
		"disk_limit":             {Description: "by default " + defaults["disk_limit"]},
		"lifetime":               {Description: "the time to live, unless --ttl sets it; by default " + defaults["lifetime"]},
		"grace":                  {Description: "how much longer a pod with a checkout stays, for its work to be pulled; by default " + defaults["grace"]},
	},
}
