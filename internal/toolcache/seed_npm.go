package toolcache

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

const maxLockfile = 256 << 20

// seedNpm links what the project's lockfile needs from the host's cache. It
// works anew when the lockfile or either cache has changed.
func seedNpm(s seeding) string {
	lockfile := filepath.Join(s.request.Project, "package-lock.json")
	if !fspath.Exists(lockfile) {
		return s.name
	}
	// npm makes each download in tmp, and `npm cache verify` drops our links.
	private, marker := filepath.Join(s.private, s.name, "_cacache"), filepath.Join(s.request.StateDir, "npm-seeded")
	now := fmt.Sprintln(modified(lockfile), modified(s.host+"/_cacache/tmp"), modified(private+"/_lastverified"))
	if last, _ := fspath.ReadFile(marker, 1<<10); string(last) == now && fspath.Exists(private) {
		return s.name
	}
	data, _ := fspath.ReadFile(lockfile, maxLockfile)
	text := string(data)
	s.linkContent(text)
	if strings.Count(text, `"resolved"`) < strings.Count(text, `"integrity"`) {
		s.copyRequests(text)
	}
	_ = s.root.MkdirAll(filepath.Join(s.name, "_cacache"), 0o755)
	_ = state.WriteFile(marker, []byte(now))
	return s.name
}

func modified(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

func isQuoteOrSpace(r rune) bool { return r == '"' || r == ' ' }

// linkContent links each file whose hash is in text. npm finds them by that alone.
func (s seeding) linkContent(text string) {
	for word := range strings.FieldsFuncSeq(text, isQuoteOrSpace) {
		algorithm, encoded, _ := strings.Cut(word, "-")
		if algorithm != "sha512" && algorithm != "sha1" {
			continue
		}
		if sum, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(sum) >= 20 {
			name := hex.EncodeToString(sum)
			s.link(filepath.Join("_cacache/content-v2", algorithm, name[:2], name[2:4], name[4:]))
		}
	}
}

// copyRequests serves a lockfile without addresses, for which npm asks the
// registry for each package and its tarball. The index is keyed by the requests.
func (s seeding) copyRequests(lockfile string) {
	wanted := map[string]bool{}
	for word := range strings.FieldsFuncSeq(lockfile, isQuoteOrSpace) {
		if i := strings.LastIndex(word, "node_modules/"); i >= 0 {
			wanted[strings.Replace(word[i+len("node_modules/"):], "/", "%2f", 1)] = true
		} else if strings.HasPrefix(word, "sha") {
			wanted[word] = true
		}
	}
	buckets, _ := filepath.Glob(view.QuoteGlob(s.host) + "/_cacache/index-v5/*/*/*")
	for _, bucket := range buckets {
		data, _ := fspath.ReadFile(bucket, 1<<20)
		entries := string(data)
		field := func(name string) string {
			_, rest, _ := strings.Cut(entries, `"`+name+`":"`)
			value, _, _ := strings.Cut(rest, `"`)
			return value
		}
		if (wanted[filepath.Base(field("key"))] || wanted[field("integrity")]) && s.request.Site.View.At(bucket).Access != policy.Deny {
			s.linkContent(entries)
			s.replace(filepath.Join(s.name, bucket[len(s.host):]), data)
		}
	}
}

// replace writes a new file. What was there may be a FIFO that a command made.
func (s seeding) replace(name string, data []byte) {
	_, _ = s.root.MkdirAll(filepath.Dir(name), 0o755), s.root.Remove(name)
	if f, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
		_, _ = f.Write(data)
		_ = f.Close()
	}
}
