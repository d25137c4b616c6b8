package gitmeta

import (
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
)

// Head is where a work tree stands. Both fields are empty if the refs are kept in a reftable.
type Head struct {
	// Branch is empty if HEAD is detached, and Commit before a branch's first.
	Branch, Commit string
}

const (
	branches      = "refs/heads/"
	maxRef        = 4096
	maxPackedRefs = 256 << 20
)

// Head returns false for a repository that is gone, or plainly damaged.
func (r Repo) Head() (h Head, ok bool) {
	data, err := fspath.ReadFile(r.GitDir+"/HEAD", maxRef)
	if err != nil || r.GitDir == "" || !fspath.Resolve(r.CommonDir+"/objects").Dir || !fspath.Resolve(r.CommonDir+"/refs").Dir {
		return Head{}, false
	}
	text := strings.TrimSpace(string(data))
	switch branch, attached := strings.CutPrefix(text, "ref: "+branches); {
	case !attached:
		h.Commit = text
	case branch == ".invalid":
		return Head{}, true
	case branch == "" || strings.Contains(branch, ".."):
		return Head{}, false
	default:
		h.Branch = branch
		if h.Commit, ok = r.tip(branch); !ok {
			return h, true
		}
	}
	if !r.MayHave(h.Commit) {
		return Head{}, false
	}
	return h, true
}

func (r Repo) tip(branch string) (commit string, found bool) {
	if data, err := fspath.ReadFile(r.CommonDir+"/"+branches+branch, maxRef); err == nil {
		return strings.TrimSpace(string(data)), true
	}
	packed, _ := fspath.ReadFile(r.CommonDir+"/packed-refs", maxPackedRefs)
	before, _, found := strings.Cut(string(packed), " "+branches+branch+"\n")
	if !found {
		return "", false
	}
	return before[strings.LastIndexByte(before, '\n')+1:], true
}

// MayHave returns false if the repository certainly lacks an object. It looks into no pack.
func (r Repo) MayHave(object string) bool {
	if len(object) != 40 && len(object) != 64 || strings.Trim(object, "0123456789abcdef") != "" {
		return false
	}
	objects := r.CommonDir + "/objects/"
	packs, _ := fspath.Names(objects + "pack")
	return len(packs) > 0 || fspath.Exists(objects+object[:2]+"/"+object[2:]) || fspath.Exists(objects+"info/alternates")
}
