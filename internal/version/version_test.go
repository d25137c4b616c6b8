package version

import (
	"runtime/debug"
	"strings"
	"testing"
)

func TestEachWayToBuild(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	const pseudo, afterTag = "v0.0.0-20260102030405-0123456789ab", "v0.1.1-0.20260102030405-0123456789ab"
	berth := func(version string) string { return "mod\t" + module + "\t" + version + "\t\n" }
	git := func(modified string) string {
		return "build\tvcs.revision=" + commit + "\nbuild\tvcs.modified=" + modified + "\n"
	}
	embedder := "mod\texample.com/app\tv9.0.0\t\n" + git("true") + "dep\t" + module + "\tv0.2.0\t\n"
	for way, c := range map[string]struct {
		stamped bool
		info    string
		want    Build
	}{
		"a release":               {true, berth("(devel)"), Build{Version: "v0.1.0", Commit: commit}},
		"install.sh, with edits":  {true, berth("(devel)"), Build{Version: pseudo, Commit: commit, Modified: true}},
		"install.sh, with no git": {true, berth("(devel)"), Build{Version: Unknown}},
		"go install of a tag":     {false, berth("v0.1.0"), Build{Version: "v0.1.0"}},
		"go install of a commit":  {false, berth(afterTag), Build{Version: afterTag, Commit: commit[:12]}},
		"go build at a tag":       {false, berth("v0.1.0") + git("false"), Build{Version: "v0.1.0", Commit: commit}},
		"go build, with edits":    {false, berth(pseudo+"+dirty") + git("true"), Build{Version: pseudo, Commit: commit, Modified: true}},
		"go build, with no git":   {false, berth("(devel)"), Build{Version: Unknown}},
		"embedded":                {false, embedder, Build{Version: "v0.2.0"}},
		"embedded, and replaced":  {false, embedder + "=>\t../berth\t(devel)\t\n", Build{Version: Unknown}},
		"with nothing recorded":   {false, "", Build{Version: Unknown}},
	} {
		info, err := debug.ParseBuildInfo(c.info)
		if err != nil {
			t.Fatal(way, err)
		}
		var stamp string
		if c.stamped {
			_, stamp, _ = strings.Cut(c.want.LinkerFlag(), ".stamp=")
		}
		if got := describe(stamp, info); got != c.want {
			t.Errorf("%s: got %#v, want %#v", way, got, c.want)
		}
	}
}
