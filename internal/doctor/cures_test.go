package doctor

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/sandbox"
)

func TestCureFitsTheCause(t *testing.T) {
	for want, settings := range map[string]map[string]string{
		"profile berth \"/opt/my \\[tools\\]/berth\" flags=(unconfined) {\n  userns,\n}": {"kernel.apparmor_restrict_unprivileged_userns": "1"},
		"sysctl -w kernel.unprivileged_userns_clone=1":                                   {"kernel.unprivileged_userns_clone": "0"},
		"sysctl -w user.max_user_namespaces=":                                            {"user.max_user_namespaces": "0"},
	} {
		h := host{os: "linux", executable: "/opt/my [tools]/berth", sysctl: func(name string) string { return settings[name] }}
		cures := h.cures(Diagnosis{Enforcement: Partial, Tier: sandbox.Landlock, Landlock: 4, Memory: sandbox.Cgroup, Pids: sandbox.Cgroup})
		if len(cures) != 1 || !strings.Contains(cures[0].Command, want) {
			t.Errorf("want %q, got %q", want, cures)
		}
	}
}

func TestALimitIsNotBlamedOnTheContainer(t *testing.T) {
	h := host{inContainer: true, sysctl: func(string) string { return "" }}
	for problem, want := range map[string]string{"the limit on namespaces is zero or used up": "--disable-userns", "clone: operation not permitted": "--security-opt"} {
		if cure := h.namespacesCure(problem); !strings.Contains(cure.Advice, want) {
			t.Errorf("for %q, want %q, got %q", problem, want, cure)
		}
	}
}
