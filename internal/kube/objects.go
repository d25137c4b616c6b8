package kube

import (
	"fmt"
	"math"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/provider"
)

const (
	guestDir = "/.berth"
	home     = "/home/berth"

	mainContainer   = "machine"
	loaderContainer = "loader"
)

// draft is a machine that has passed every check that needs no cluster.
type draft struct {
	provider.Spec
	shape
	online bool
	// expires is when its time to live ends, and end when the cluster is to remove it.
	expires, end time.Time
}

func (d *draft) secondsLeft() *int64 {
	return new(max(1, int64(math.Ceil(time.Until(d.end).Seconds()))))
}

// timer is a Job with no pods. One that ran the pod itself would replace it, and would tell
// of a quota or an admission policy only in events.
func (d *draft) timer() *batch.Job {
	return &batch.Job{ObjectMeta: metadata(d.Spec, d.end), Spec: batch.JobSpec{
		Parallelism: new(int32(0)), Completions: new(int32(1)), ActiveDeadlineSeconds: d.secondsLeft(), TTLSecondsAfterFinished: new(int32(0)),
		Template: core.PodTemplateSpec{Spec: core.PodSpec{
			RestartPolicy: core.RestartPolicyNever, AutomountServiceAccountToken: new(false), SecurityContext: d.podSecurity(),
			Containers: []core.Container{d.container("never-runs", d.image)},
		}},
	}}
}

func (d *draft) podSecurity() *core.PodSecurityContext {
	return &core.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: &d.user, RunAsGroup: &d.user, SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
	}
}

func (d *draft) container(name, image string) core.Container {
	return core.Container{
		Name: name, Image: image, ImagePullPolicy: d.pullPolicy, Resources: d.resources(d.Policy.Memory), WorkingDir: "/",
		TerminationMessagePolicy: core.TerminationMessageFallbackToLogsOnError,
		SecurityContext:          &core.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}}},
	}
}

// pod takes the guest in with its image's sh or, withLoader, with another image's.
func (d *draft) pod(timer *batch.Job, withLoader bool) *core.Pod {
	pod := &core.Pod{ObjectMeta: metadata(d.Spec, d.end), Spec: core.PodSpec{
		// A container that is killed for its memory comes back, and the pod keeps its files.
		RestartPolicy: core.RestartPolicyOnFailure, ActiveDeadlineSeconds: d.secondsLeft(), TerminationGracePeriodSeconds: new(int64(2)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), SecurityContext: d.podSecurity(), Hostname: "berth",
		RuntimeClassName: d.runtimeClass, NodeSelector: d.nodeSelector, ImagePullSecrets: d.pullSecrets,
	}}
	pod.OwnerReferences = ownedBy("batch/v1", "Job", timer.ObjectMeta)
	pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], pod.Annotations["karpenter.sh/do-not-disrupt"] = "false", "true"
	if !d.online {
		// berth answers there once hosts are allowed.
		pod.Spec.DNSPolicy, pod.Spec.DNSConfig = core.DNSNone, &core.PodDNSConfig{Nameservers: []string{"127.0.0.1"}}
		pod.Spec.SecurityContext.Sysctls = []core.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
	}
	main := d.container(mainContainer, d.image)
	main.Command = []string{guestDir + "/berth", provider.GuestFlag, guestconfig.PodRole, guestDir}
	main.Env = []core.EnvVar{{Name: "HOME", Value: home}, {Name: "USER", Value: "berth"}}
	if d.reliesOnPolicy {
		main.Env = append(main.Env, core.EnvVar{Name: guestconfig.RelyVariable, Value: "1"})
	}
	addVolume := func(name, path string, medium core.StorageMedium) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: name, VolumeSource: core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{Medium: medium}}})
		main.VolumeMounts = append(main.VolumeMounts, core.VolumeMount{Name: name, MountPath: path})
	}
	addVolume("berth", guestDir, "")
	addVolume("workspace", workVolume, "")
	addVolume("home", home, "")
	addVolume("shm", "/dev/shm", core.StorageMediumMemory)
	d.addAccounts(pod, &main)
	if withLoader {
		addVolume("tmp", "/tmp", "") // such an image may have none
		loader := d.container(loaderContainer, d.loaderImage)
		loader.Command, loader.Stdin, loader.VolumeMounts = []string{"sh", "-c", receiveScript}, true, main.VolumeMounts[:1]
		pod.Name, pod.Spec.InitContainers = pod.Name+"-l", []core.Container{loader}
	} else {
		main.Command, main.Stdin = append([]string{"sh", "-c", receiveScript + `exec "$@"`, "sh"}, main.Command...), true
	}
	pod.Spec.Containers = []core.Container{main}
	return pod
}

// addAccounts replaces the image's, which may lack the pod's user. ssh and D-Bus need one.
func (d *draft) addAccounts(pod *core.Pod, main *core.Container) {
	files := &core.DownwardAPIVolumeSource{}
	for _, file := range [][2]string{
		{"passwd", fmt.Sprintf("root:x:0:0::/root:/bin/sh\nberth:x:%d:%[1]d::%s:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n", d.user, home)},
		{"group", fmt.Sprintf("root:x:0:\nberth:x:%d:\nnogroup:x:65534:\n", d.user)},
	} {
		note := "berth.sh/" + file[0]
		pod.Annotations[note] = file[1]
		files.Items = append(files.Items, core.DownwardAPIVolumeFile{Path: file[0], FieldRef: &core.ObjectFieldSelector{FieldPath: "metadata.annotations['" + note + "']"}})
		main.VolumeMounts = append(main.VolumeMounts, core.VolumeMount{Name: "accounts", MountPath: "/etc/" + file[0], SubPath: file[0], ReadOnly: true})
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: "accounts", VolumeSource: core.VolumeSource{DownwardAPI: files}})
}

// networkPolicy allows nothing in the directions that it lists. It is the pod's, so that it lasts as long as any process.
func (d *draft) networkPolicy(pod *core.Pod) *networking.NetworkPolicy {
	policy := &networking.NetworkPolicy{ObjectMeta: metadata(d.Spec, d.end), Spec: networking.NetworkPolicySpec{
		PodSelector: meta.LabelSelector{MatchLabels: labelsOf(d.Ref)}, PolicyTypes: []networking.PolicyType{networking.PolicyTypeIngress},
	}}
	if policy.Name, policy.OwnerReferences = pod.Name, ownedBy("v1", "Pod", pod.ObjectMeta); !d.online {
		policy.Spec.PolicyTypes = append(policy.Spec.PolicyTypes, networking.PolicyTypeEgress)
	}
	return policy
}
