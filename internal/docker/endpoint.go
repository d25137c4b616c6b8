package docker

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
)

// The keys of Settings.Extra.
const (
	// tlsDir turns TLS on. It names a directory with any of ca.pem, cert.pem and key.pem.
	tlsDir = "tls_dir"
	// tlsSkipVerify is "true" if a context says not to check the engine's certificate.
	tlsSkipVerify = "tls_skip_verify"
)

// usualSockets are tried when nothing names an engine.
func usualSockets() []string {
	sockets := []string{"/var/run/docker.sock"}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) {
		sockets = append(sockets, dir+"/docker.sock", dir+"/podman/podman.sock")
	}
	return append(sockets, "/run/podman/podman.sock")
}

// findEngine returns the engine that the docker command would use.
func findEngine(sockets []string) (address string, extra map[string]string, err error) {
	home, _ := os.UserHomeDir()
	dir, err := filepath.Abs(cmp.Or(os.Getenv("DOCKER_CONFIG"), home+"/.docker"))
	if err != nil {
		return "", nil, err
	}
	if address := os.Getenv("DOCKER_HOST"); address != "" {
		certs := os.Getenv("DOCKER_CERT_PATH")
		if address = completed(address); !strings.HasPrefix(address, "tcp://") || certs+os.Getenv("DOCKER_TLS_VERIFY")+os.Getenv("DOCKER_TLS") == "" {
			return address, nil, nil
		}
		certs, err = filepath.Abs(cmp.Or(certs, dir))
		return address, map[string]string{tlsDir: certs}, err
	}
	config := struct{ CurrentContext string }{os.Getenv("DOCKER_CONTEXT")}
	if config.CurrentContext == "" {
		if err := readJSON(dir+"/config.json", &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", nil, invalid("reading Docker's settings: %w; repair the file, or set DOCKER_HOST", err)
		}
	}
	if name := config.CurrentContext; name != "" && name != "default" {
		return readContext(dir, name)
	}
	for _, socket := range sockets {
		if fspath.Exists(socket) {
			return "unix://" + socket, nil, nil
		}
	}
	return "unix://" + sockets[0], nil, nil
}

// completed adds what the docker command lets DOCKER_HOST leave out of tcp://HOST:PORT.
func completed(address string) string {
	if !strings.Contains(address, "/") {
		address = "tcp://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "tcp" {
		return address
	}
	u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "2375"))
	return u.String()
}

func readContext(dir, name string) (address string, extra map[string]string, err error) {
	digest := sha256.Sum256([]byte(name))
	var meta struct {
		Endpoints map[string]struct {
			Host          string
			SkipTLSVerify bool
		}
	}
	if err := readJSON(fmt.Sprintf("%s/contexts/meta/%x/meta.json", dir, digest), &meta); err != nil {
		return "", nil, invalid("the Docker context %q cannot be read; choose another with `docker context use`, or set DOCKER_HOST: %w", name, err)
	}
	endpoint, certs := meta.Endpoints["docker"], fmt.Sprintf("%s/contexts/tls/%x/docker", dir, digest)
	if strings.HasPrefix(endpoint.Host, "tcp://") && (endpoint.SkipTLSVerify || fspath.IsDir(certs)) {
		extra = map[string]string{tlsDir: certs}
		if endpoint.SkipTLSVerify {
			extra[tlsSkipVerify] = "true"
		}
	}
	return endpoint.Host, extra, nil
}

func readJSON(path string, v any) error {
	data, err := fspath.ReadFile(path, 16<<20)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func checkEndpoint(address string, extra map[string]string) error {
	for key := range extra {
		if key != tlsDir && key != tlsSkipVerify {
			return invalid("a docker machine has no setting %q", key)
		}
	}
	if len(extra) > 0 && (!strings.HasPrefix(address, "tcp://") || !filepath.IsAbs(extra[tlsDir])) {
		return invalid("TLS needs an engine at tcp://HOST:PORT, and an absolute path in %s", tlsDir)
	}
	if strings.HasPrefix(address, "unix:///") {
		return nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "tcp" && u.Scheme != "ssh" {
		// It is not quoted, since it may hold a password.
		return invalid("the engine's address must be unix:///PATH, tcp://HOST:PORT or ssh://[USER@]HOST; check DOCKER_HOST and the Docker context")
	}
	if _, has := u.User.Password(); has {
		return invalid("the engine's address holds a password, which berth would have to record; use a key or a certificate")
	}
	if u.Scheme == "ssh" {
		return checkSSH(u)
	}
	return nil
}

// loadTLS returns nil if the engine is reached without TLS.
func loadTLS(extra map[string]string) (*tls.Config, error) {
	dir := extra[tlsDir]
	if dir == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: extra[tlsSkipVerify] == "true"}
	if ca := dir + "/ca.pem"; fspath.Exists(ca) {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate", ca)
		}
	}
	if cert := dir + "/cert.pem"; fspath.Exists(cert) {
		pair, err := tls.LoadX509KeyPair(cert, dir+"/key.pem")
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
