package gitmeta_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/testhost"
	_ "github.com/berth-sh/berth/internal/testhost/seeded"
)

// shell returns a function that runs a script with git in a new directory.
func shell(t *testing.T) (dir string, run func(script, stdin string) (string, error)) {
	if _, err := exec.LookPath("git"); err != nil {
		testhost.Missing(t, "git")
	}
	dir = t.TempDir()
	return dir, func(script, stdin string) (string, error) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		return string(out), err
	}
}

// A setting that git sees and berth does not would be a way past the guard.
func TestConfigIsReadAsGitReadsIt(t *testing.T) {
	_, run := shell(t)
	// Versions of git differ in whether they keep the kind of space in a value.
	spaces := strings.NewReplacer("\t", " ", "\r", " ")
	agree := func(t *rapid.T, text string, config gitmeta.Config) {
		var want strings.Builder
		for _, s := range config {
			if want.WriteString(s.Key); !s.Bare {
				want.WriteString("\n" + s.Value)
			}
			want.WriteByte(0)
		}
		if got, err := run("cat >c; git config -f c --list -z", text); err != nil || spaces.Replace(got) != spaces.Replace(want.String()) {
			t.Fatalf("%q: git reads %q (%v), berth %q", text, got, err, want.String())
		}
	}
	piece := rapid.SampledFrom([]string{
		"\n", "\r\n", "\nKey=", "\n\tb-2 = ", "\nbare\n", "\n[Sec]", "\n[a.B]", "\n[s \"S.\\\"\\x\"]", "k=", "v", " ", "\t", "\r",
		"\"q ;#\"", "\"", "\\\n", "\\n", "\\\\", "\\\"", "#", ";", "[x]", "\v", "é",
	})
	compared := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 4 {
			text := "[top]k=" + strings.Join(rapid.SliceOfN(piece, 0, 12).Draw(t, "pieces"), "")
			if config, err := gitmeta.ParseConfig(text); err == nil {
				agree(t, text, config)
				agree(t, config.String(), config)
				compared++
			}
		}
	})
	if compared < 100 {
		t.Fatalf("only %d texts could be compared", compared)
	}
}

func TestHarmless(t *testing.T) {
	for text, want := range map[string]bool{
		`[remote "o"] url = git@example.com:a/b`:  true,
		`[branch "a.b"] merge = refs/heads/a.b`:   true,
		`[remote "o"] url = ext::sh -c x`:         false,
		`[remote "o"] url = helper://x`:           false,
		`[remote "o"] url = ssh://-oProxyCommand`: false,
		`[remote "o"] uploadpack = x`:             false,
		`[CORE] fsMonitor = x`:                    false,
		`[filter "any"] clean = x`:                false,
		`[submodule "s"] update = !x`:             false,
		`[include] path = x`:                      false,
	} {
		if config, err := gitmeta.ParseConfig(text); err != nil || config[0].Harmless() != want {
			t.Errorf("%s: want %v (%v)", text, want, err)
		}
	}
	if _, err := gitmeta.ParseConfig("[core \"fsmonitor\x00\"] bare = x"); err == nil {
		t.Error("a NUL byte was accepted")
	}
}

func TestGitlinks(t *testing.T) {
	long := strings.Repeat("deep/", 900) + "module"
	for format, hashSize := range map[string]int{"sha1": 20, "sha256": 32} {
		for _, version := range []string{"2", "3", "4"} {
			dir, run := shell(t)
			_, err := run(`git init -q --object-format=`+format+`; h=$(git hash-object -w --stdin)
				for p in a lib/a lib/zz; do git update-index --add --cacheinfo "100644,$h,$p"; done
				for p in 'lib/b c' `+long+`; do git update-index --add --cacheinfo "160000,$h,$p"; done
				[ `+version+` = 2 ] || git update-index --skip-worktree a; git update-index --index-version `+version, "")
			index, readErr := os.ReadFile(dir + "/.git/index")
			if err != nil || readErr != nil {
				t.Fatal(err, readErr)
			}
			if got, err := gitmeta.Gitlinks(index, hashSize); err != nil || !slices.Equal(got, []string{long, "lib/b c"}) {
				t.Errorf("%s, version %s: got %q, %v", format, version, got, err)
			}
			for cut := range 200 {
				if _, err := gitmeta.Gitlinks(index[:cut], hashSize); err == nil {
					t.Fatalf("%s, version %s: the first %d bytes were accepted", format, version, cut)
				}
			}
		}
	}
}
