package e2b

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/web"
)

// envdPort stands for a sandbox's own routes.
const envdPort = 49983

// The headers of a request to a sandbox.
const (
	headerID      = "E2b-Sandbox-Id"
	headerPort    = "E2b-Sandbox-Port"
	headerToken   = "X-Access-Token"
	headerTraffic = "E2b-Traffic-Access-Token"
)

func (s *Server) token(id string) string        { return s.leases.Sign("token", s.Key, id) }
func (s *Server) trafficToken(id string) string { return s.leases.Sign("traffic", s.Key, id) }

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Target is the sandbox, and the port in it, that a request is for.
type Target struct {
	// ID is empty for a signed URL, until Admit has found whose that is.
	ID   string
	Port uint16
}

// IsPort reports whether the sandbox's own program is to answer.
func (t Target) IsPort() bool { return t.Port != envdPort }

// TargetOfLabel reads the "PORT-ID" at the start of a host's name.
func TargetOfLabel(label string) (_ Target, ok bool) {
	port, id, _ := strings.Cut(label, "-")
	n, err := strconv.ParseUint(port, 10, 16)
	return Target{id, uint16(n)}, err == nil && n > 0 && id != ""
}

// TargetOf reports false for a request that is not for a sandbox.
func TargetOf(r *http.Request) (_ Target, ok bool) {
	id := r.Header.Get(headerID)
	if t, ok := TargetOfLabel(r.Header.Get(headerPort) + "-" + id); ok {
		return t, true
	}
	return Target{id, envdPort}, id != "" || r.URL.Path == "/files" && r.URL.Query().Has("signature")
}

// Admit checks a request's token or signature, and reads no file for that. A port needs only the
// sandbox's ID here.
func (s *Server) Admit(r *http.Request, t Target) (Target, error) {
	switch token := r.Header.Get(headerToken); {
	case t.IsPort():
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.known[t.ID] == nil {
			return t, web.Errorf(http.StatusBadGateway, "%v", notFound(t.ID))
		}
		return t, nil
	case token == "" && r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		return s.admitSigned(r, t)
	case !equal(token, s.token(t.ID)):
		return t, web.Errorf(http.StatusUnauthorized, "the request lacks this sandbox's token in %s", headerToken)
	}
	return t, nil
}

func (s *Server) admitSigned(r *http.Request, t Target) (Target, error) {
	query, operation, expiry := r.URL.Query(), "read", ""
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		operation = "write"
	}
	if query.Has("signature_expiration") {
		expiry = ":" + query.Get("signature_expiration")
		if seconds, err := strconv.ParseInt(expiry[1:], 10, 64); err != nil || time.Now().Unix() > seconds {
			return t, web.Errorf(http.StatusUnauthorized, "the signature has expired")
		}
	}
	ids := []string{t.ID}
	if t.ID == "" {
		s.mu.Lock()
		ids = slices.Collect(maps.Keys(s.known))
		s.mu.Unlock()
	}
	// A user's name has no colon, or it could take the place of a part of the path.
	signed := query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"
	if len(signed) < 8<<10 && !strings.Contains(query.Get("username"), ":") {
		for _, id := range ids {
			sum := sha256.Sum256([]byte(signed + s.token(id) + expiry))
			if equal(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(sum[:])) {
				return Target{id, envdPort}, nil
			}
		}
	}
	return t, web.Errorf(http.StatusUnauthorized, "the signature is not that of any sandbox")
}
