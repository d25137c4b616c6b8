package serve

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/web"
	"github.com/berth-sh/berth/internal/wsauth"
)

// shortestKey keeps one from being guessed.
const shortestKey = 16

// loadKey reads file or, if that is empty, the key in berth's state.
func loadKey(file string) (_ string, err error) {
	source := "--token-file"
	if file == "" {
		source = "the server's key"
		if file, err = ownKeyFile(); err != nil {
			return "", fmt.Errorf("cannot make the server's key: %w", err)
		}
	}
	key, err := wsauth.ReadSecret(source, file)
	if err == nil && (len(key) < shortestKey || strings.ContainsFunc(string(key), func(c rune) bool { return c <= ' ' || c > '~' })) {
		err = fmt.Errorf("%s: %s must hold one word of at least %d ASCII characters", source, file, shortestKey)
	}
	return string(key), err
}

// ownKeyFile makes the file if need be. Of two servers that start at once, both get the first one's.
func ownKeyFile() (string, error) {
	dirs, err := state.OfUser()
	file := filepath.Join(dirs.State, "serve", "key")
	if err != nil || fspath.Exists(file) {
		return file, err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	// Some of E2B's clients want this form.
	random, draft := make([]byte, 20), file+"."+rand.Text()
	_, _ = rand.Read(random)
	if err := state.WriteFile(draft, []byte("e2b_"+hex.EncodeToString(random)+"\n")); err != nil {
		return "", err
	}
	defer os.Remove(draft) //nolint:errcheck // it is as well hidden as the key
	if err := os.Link(draft, file); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return file, nil
}

// secretFiles returns the real paths of those that a sandbox could read, as it cannot a pipe.
func secretFiles(files ...string) (paths []string) {
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			file, _ = filepath.Abs(file) // Stat has worked
			paths = append(paths, fspath.Resolve(file).Path)
		}
	}
	return paths
}

func (s *Server) checkKey(r *http.Request) error {
	given := r.Header.Get("X-API-Key")
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); given == "" && strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(token)
	}
	switch got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(s.Key)); {
	case given == "":
		return web.Errorf(http.StatusUnauthorized, "the request has no key; send the one that `berth serve` printed, in X-API-Key or as a bearer token")
	case subtle.ConstantTimeCompare(got[:], want[:]) != 1:
		return web.Errorf(http.StatusUnauthorized, "that is not this server's key")
	}
	return nil
}
