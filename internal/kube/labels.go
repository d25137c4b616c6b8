package kube

import (
	"os"
	"strconv"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-sh/berth/provider"
)

// The labels say whose an object is. Nothing else does.
const (
	labelManager      = "app.kubernetes.io/managed-by"
	labelInstallation = "berth.sh/installation"
	labelID           = "berth.sh/id"
)

// The annotations.
const (
	noteName    = "berth.sh/name"
	noteHost    = "berth.sh/host"
	noteRun     = "berth.sh/run"
	noteOwnDir  = "berth.sh/own-dir"
	noteStopped = "berth.sh/stopped"
	// noteEnd is when the cluster is to remove it.
	noteEnd = "berth.sh/end"
)

func nameOf(ref provider.Ref) string { return "berth-" + ref.ID }

func labelsOf(ref provider.Ref) labels.Set {
	return labels.Set{labelManager: "berth", labelInstallation: ref.Installation, labelID: ref.ID}
}

// checkLabel keeps a selector from matching more than it seems to.
func checkLabel(values ...string) error {
	for _, value := range values {
		if len(validation.IsDNS1123Label(value)) > 0 {
			return provider.Errorf(provider.NotOurs, "%q is not one of berth's labels", value)
		}
	}
	return nil
}

// open returns the cluster of a machine.
func (p *Provider) open(ref provider.Ref) (*cluster, error) {
	if err := checkLabel(ref.Installation, ref.ID); err != nil {
		return nil, err
	}
	return p.cluster(ref.Settings)
}

func metadata(spec provider.Spec, end time.Time) meta.ObjectMeta {
	host, _ := os.Hostname()
	return meta.ObjectMeta{Name: nameOf(spec.Ref), Labels: labelsOf(spec.Ref), Annotations: map[string]string{
		noteName: spec.Name, noteHost: host, noteRun: spec.Run, noteOwnDir: strconv.FormatBool(spec.Settings.OwnDir), noteEnd: end.UTC().Format(time.RFC3339),
	}}
}

func ownedBy(apiVersion, kind string, owner meta.ObjectMeta) []meta.OwnerReference {
	return []meta.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner.Name, UID: owner.UID}}
}
