// Package wsauth checks the bearer token of a WebSocket client, as Codex's server does.
package wsauth

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The modes.
const (
	CapabilityToken   = "capability-token"
	SignedBearerToken = "signed-bearer-token"
)

const (
	defaultSkew    = 30 * time.Second
	shortestSecret = 32
)

// Settings are the --ws-* flags.
type Settings struct {
	Mode                         string
	TokenFile, TokenSHA256       string
	SecretFile, Issuer, Audience string
	// Skew is nil for the default.
	Skew *time.Duration
}

// Verifier returns what is wrong with a token. Its errors are for the client.
type Verifier func(token string) error

// Verifier reads the files that s names. It returns nil if s asks for no authentication.
func (s Settings) Verifier() (Verifier, error) {
	forToken := s.TokenFile != "" || s.TokenSHA256 != ""
	forJWT := s.SecretFile != "" || s.Issuer != "" || s.Audience != "" || s.Skew != nil
	switch {
	case s.Mode != "" && s.Mode != CapabilityToken && s.Mode != SignedBearerToken:
		return nil, fmt.Errorf("--ws-auth %s: want %s or %s", s.Mode, CapabilityToken, SignedBearerToken)
	case forToken && s.Mode != CapabilityToken:
		return nil, errors.New("--ws-token-file and --ws-token-sha256 need --ws-auth " + CapabilityToken)
	case forJWT && s.Mode != SignedBearerToken:
		return nil, errors.New("--ws-shared-secret-file, --ws-issuer, --ws-audience and --ws-max-clock-skew-seconds need --ws-auth " + SignedBearerToken)
	case s.Mode == CapabilityToken:
		return s.tokenVerifier()
	case s.Mode == SignedBearerToken:
		return s.jwtVerifier()
	}
	return nil, nil
}

// ReadSecret reads the file that a flag names. It also takes a pipe, as in --ws-token-file <(command).
func ReadSecret(flag, path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, 64<<10))
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); err == nil && len(data) == 0 {
		err = errors.New(path + " is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return data, nil
}

func (s Settings) tokenVerifier() (Verifier, error) {
	want, err := hex.DecodeString(s.TokenSHA256)
	switch {
	case (s.TokenFile == "") == (s.TokenSHA256 == ""):
		return nil, errors.New("--ws-auth " + CapabilityToken + " needs one of --ws-token-file and --ws-token-sha256")
	case s.TokenFile != "":
		token, err := ReadSecret("--ws-token-file", s.TokenFile)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(token)
		want = sum[:]
	case err != nil || len(want) != sha256.Size:
		return nil, errors.New("--ws-token-sha256: want 64 hexadecimal digits")
	}
	return func(token string) error {
		if got := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(got[:], want) != 1 {
			return errors.New("invalid websocket bearer token")
		}
		return nil
	}, nil
}

func (s Settings) jwtVerifier() (Verifier, error) {
	if s.SecretFile == "" {
		return nil, errors.New("--ws-auth " + SignedBearerToken + " needs --ws-shared-secret-file")
	}
	secret, err := ReadSecret("--ws-shared-secret-file", s.SecretFile)
	if err != nil {
		return nil, err
	}
	if len(secret) < shortestSecret {
		return nil, fmt.Errorf("--ws-shared-secret-file: the secret in %s must be at least %d bytes", s.SecretFile, shortestSecret)
	}
	skew := defaultSkew
	if s.Skew != nil {
		skew = *s.Skew
	}
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired(), jwt.WithLeeway(skew))
	return func(token string) error {
		var claims jwt.RegisteredClaims
		_, err := parser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return secret, nil })
		switch {
		case errors.Is(err, jwt.ErrTokenExpired):
			return errors.New("expired websocket jwt")
		case errors.Is(err, jwt.ErrTokenNotValidYet) && claims.ExpiresAt != nil:
			return errors.New("websocket jwt is not valid yet")
		case err != nil:
			return errors.New("invalid websocket jwt")
		case s.Issuer != "" && claims.Issuer != s.Issuer:
			return errors.New("websocket jwt issuer mismatch")
		case s.Audience != "" && !slices.Contains(claims.Audience, s.Audience):
			return errors.New("websocket jwt audience mismatch")
		}
		return nil
	}, nil
}

// Check verifies the token of a request.
func (v Verifier) Check(r *http.Request) error {
	if r.Header["Authorization"] == nil {
		return errors.New("missing websocket bearer token")
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return errors.New("invalid authorization header")
	}
	return v(token)
}
