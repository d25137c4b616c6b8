package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// e2b is a client of `berth serve`.
type e2b struct {
	url, key string
	// once, unless empty, is sent as the Idempotency-Key.
	once string
}

// sandbox is one of the E2B API.
type sandbox struct {
	ID    string `json:"sandboxID"`
	Token string `json:"envdAccessToken"`
}

func (w *world) serve(c cli) (*server, e2b, error) {
	s, err := w.listen(c, "serve", "--listen", "127.0.0.1:0")
	if err != nil {
		return nil, e2b{}, err
	}
	key, err := os.ReadFile(w.state() + "/serve/key")
	return s, e2b{url: s.url, key: strings.TrimSpace(string(key))}, err
}

// oneShot leaves no idle connection to be taken for a leak.
var oneShot = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// call is for the server itself if box is zero.
func (e e2b) call(ctx context.Context, box sandbox, method, path string, body []byte) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, method, e.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if box.ID == "" {
		r.Header = http.Header{"X-Api-Key": {e.key}}
	} else {
		r.Header = http.Header{"E2b-Sandbox-Id": {box.ID}, "X-Access-Token": {box.Token}}
	}
	if e.once != "" {
		r.Header.Set("Idempotency-Key", e.once)
	}
	answer, err := oneShot.Do(r)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(answer.Body)
	if err == nil && answer.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, answer.Status, data)
	}
	return data, err
}

func (e e2b) create(ctx context.Context) (box sandbox, err error) {
	data, err := e.call(ctx, sandbox{}, http.MethodPost, "/v2/sandboxes", []byte(`{"timeout": 86400}`))
	if err == nil {
		err = json.Unmarshal(data, &box)
	}
	return box, err
}

// createOnce gives the same sandbox for the same key.
func (e e2b) createOnce(ctx context.Context, key string) (sandbox, error) {
	e.once = key
	return e.create(ctx)
}

func (e e2b) remove(ctx context.Context, box sandbox) error {
	_, err := e.call(ctx, sandbox{}, http.MethodDelete, "/sandboxes/"+box.ID, nil)
	return err
}

func (e e2b) upload(ctx context.Context, box sandbox, name string, content []byte) error {
	_, err := e.call(ctx, box, http.MethodPost, "/files?path="+url.QueryEscape(name), content)
	return err
}

// reader is for [ledger.verify].
func (e e2b) reader(ctx context.Context, box sandbox) func(string) ([]byte, error) {
	return func(name string) ([]byte, error) {
		return e.call(ctx, box, http.MethodGet, "/files?path="+url.QueryEscape(name), nil)
	}
}

// filesOf returns the directory of this host that has a sandbox's files.
func (w *world) filesOf(ctx context.Context, box sandbox) (string, error) {
	m, err := cli{dir: w.home()}.find(ctx, box.ID)
	dirs, _ := filepath.Glob(w.state() + "/machines/*-" + m.ID + "/own")
	if err != nil || len(dirs) != 1 {
		return "", errors.Join(err, fmt.Errorf("the sandbox %s has the directories %q", box.ID, dirs))
	}
	return dirs[0], nil
}
