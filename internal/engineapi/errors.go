package engineapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
)

// Refusal is an answer that is no success. A proxy on the way may have given it.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func refusal(answer *http.Response) error {
	defer answer.Body.Close() //nolint:errcheck // only read
	text, _ := io.ReadAll(io.LimitReader(answer.Body, 64<<10))
	var body struct{ Message string }
	if json.Unmarshal(text, &body) != nil {
		body.Message = string(text)
	}
	return &Refusal{answer.StatusCode, cmp.Or(strings.TrimSpace(body.Message), "it answered "+answer.Status)}
}

// IsNotFound reports whether err is a Refusal with the status 404.
func IsNotFound(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Status == http.StatusNotFound
}

// IsFinal reports whether err is a Refusal that the same request would meet again.
func IsFinal(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Status < http.StatusInternalServerError && r.Status != http.StatusConflict && r.Status != http.StatusTooManyRequests
}

// LostError says that no answer came. The engine may have acted all the same.
type LostError struct{ Err error }

func (e *LostError) Unwrap() error { return e.Err }

// Error has only the root cause, since the caller names the address.
func (e *LostError) Error() string {
	err := e.Err
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

func lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &LostError{err}
}
