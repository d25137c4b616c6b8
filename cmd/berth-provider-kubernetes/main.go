// Command berth-provider-kubernetes is the plugin that makes berth's machines as pods.
package main

import (
	"github.com/berth-sh/berth/internal/kube"
	"github.com/berth-sh/berth/provider/plugin"
)

func main() { plugin.Serve(kube.New(), kube.Options) }
