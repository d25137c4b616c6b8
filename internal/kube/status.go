package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
)

// statusOf is zero until the kubelet has reported.
func statusOf(pod *core.Pod, container string) core.ContainerStatus {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if s.Name == container {
			return s
		}
	}
	return core.ContainerStatus{}
}

func lastEnd(s core.ContainerStatus) *core.ContainerStateTerminated {
	return cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
}

func describeEnd(end *core.ContainerStateTerminated) string {
	if end.Reason == "OOMKilled" {
		return "the container was killed for its memory (OOMKilled); raise --memory"
	}
	return strings.TrimSuffix(fmt.Sprintf("the container ended with code %d (%s): %s", end.ExitCode, end.Reason, strings.TrimSpace(end.Message)), ": ")
}

// whyOver gives the cluster's reason why a pod will never run again, or is empty.
func whyOver(pod *core.Pod, gone bool) string {
	if !gone && pod.DeletionTimestamp == nil && pod.Status.Phase != core.PodFailed && pod.Status.Phase != core.PodSucceeded {
		return ""
	}
	if pod.Status.Reason != "" {
		return pod.Status.Reason + ": " + strings.TrimSpace(pod.Status.Message)
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == core.DisruptionTarget && c.Status == core.ConditionTrue {
			return c.Reason + ": " + strings.TrimSpace(c.Message)
		}
	}
	if end := lastEnd(statusOf(pod, mainContainer)); end != nil && !gone && pod.DeletionTimestamp == nil {
		return describeEnd(end)
	}
	return "it was deleted"
}
