// Package web has what the handlers of `berth serve` share: errors with a status, and JSON.
package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/provider"
)

type statusError struct {
	error
	status int
}

func (e *statusError) Unwrap() error { return e.error }

// Errorf returns an error that is answered with status.
func Errorf(status int, format string, args ...any) error {
	return &statusError{fmt.Errorf(format, args...), status}
}

// ErrShuttingDown is the cause with which requests end when the server does.
var ErrShuttingDown = Errorf(http.StatusServiceUnavailable, "the server is shutting down")

// statuses are tried in order.
var statuses = []struct {
	status int
	kinds  []error
}{
	{http.StatusBadRequest, []error{provider.InvalidName, provider.ReservedName, fs.ErrInvalid, syscall.EINVAL, syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP}},
	{http.StatusNotFound, []error{provider.UnknownMachine, provider.Gone, provider.Expired, fs.ErrNotExist}},
	{http.StatusConflict, []error{lease.ErrStopped, provider.NameTaken, fs.ErrExist}},
	{http.StatusForbidden, []error{fs.ErrPermission, syscall.EROFS}},
	{http.StatusNotImplemented, []error{errors.ErrUnsupported, capability.ErrNotGranted}},
	{http.StatusTooManyRequests, []error{mux.ErrBusy}},
	{http.StatusInsufficientStorage, []error{syscall.ENOSPC, syscall.EDQUOT}},
	{http.StatusBadGateway, []error{execclient.ErrLost, execclient.ErrClosed}},
	{http.StatusServiceUnavailable, []error{provider.Unavailable, context.Canceled}},
	{http.StatusGatewayTimeout, []error{context.DeadlineExceeded}},
	{http.StatusRequestTimeout, []error{os.ErrDeadlineExceeded}},
}

// StatusOf returns the one for an error.
func StatusOf(err error) int {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	if known, ok := errors.AsType[*statusError](err); ok {
		return known.status
	}
	for _, row := range statuses {
		for _, kind := range row.kinds {
			if errors.Is(err, kind) {
				return row.status
			}
		}
	}
	return http.StatusInternalServerError
}

// Message is the text of an error, for a client.
func Message(err error) string {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Sprintf("the body is larger than the limit of %d bytes", large.Limit)
	}
	return fmt.Sprintf("%.4000s", err)
}

// Fail answers with an error, in the form that E2B's clients know.
func Fail(w http.ResponseWriter, err error) {
	status := StatusOf(err)
	Reply(w, status, struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}{status, Message(err)})
}

// Handler is one whose error, if it has not begun to answer, is the answer.
type Handler func(http.ResponseWriter, *http.Request) error

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		Fail(w, err)
	}
}

// Encode returns plain data as JSON.
func Encode[V any](v V) []byte {
	data, _ := json.Marshal(v, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	return data
}

// Reply answers with JSON.
func Reply[V any](w http.ResponseWriter, status int, v V) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(Encode(v), '\n')) // a client that has left needs no answer
}

// Limit bounds a request's body. It refuses one that is known to be larger without reading it.
func Limit(w http.ResponseWriter, r *http.Request, limit int64) error {
	if r.Body = http.MaxBytesReader(w, r.Body, limit); r.ContentLength > limit {
		return &http.MaxBytesError{Limit: limit}
	}
	return nil
}

// MaxJSON is the usual limit on a body.
const MaxJSON = 1 << 20

// Read reads a body of up to limit bytes into v. An empty one leaves v as it is.
func Read[V any](w http.ResponseWriter, r *http.Request, limit int64, v *V) error {
	if err := Limit(w, r, limit); err != nil {
		return err
	}
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return Errorf(http.StatusBadRequest, "reading the body: %w", err)
	}
	return Decode(data, v)
}

// Decode is Read for data that has been read.
func Decode[V any](data []byte, v *V) error {
	if len(data) == 0 {
		return nil
	}
	err := json.Unmarshal(data, v)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return Errorf(http.StatusBadRequest, "the body has a value of the wrong kind at %.200q", wrong.JSONPointer)
	} else if err != nil {
		return Errorf(http.StatusBadRequest, "the body is not valid JSON: %.200s", err)
	}
	return nil
}
