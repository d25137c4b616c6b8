package engineapi

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/api/types/volume"
)

func get(path string, query url.Values) call {
	return call{method: http.MethodGet, path: path, query: query}
}

func post(path string, query url.Values) call {
	return call{method: http.MethodPost, path: path, query: query}
}

func remove(path string, query url.Values) call {
	return call{method: http.MethodDelete, path: path, query: query}
}

func asJSON[T any](v map[string]T) []string {
	data, _ := json.Marshal(v) // it has only plain data
	return []string{string(data)}
}

// labelled picks what has a label, given as NAME=VALUE.
func labelled(label string) []string {
	return asJSON(map[string]map[string]bool{"label": {label: true}})
}

// Info describes the engine.
func (c *Client) Info(ctx context.Context) (system.Info, error) {
	return ask[system.Info](ctx, c, get("/info", nil))
}

// Version names the engine's parts.
func (c *Client) Version(ctx context.Context) (system.VersionResponse, error) {
	return ask[system.VersionResponse](ctx, c, get("/version", nil))
}

// CreateContainer returns the new one's ID.
func (c *Client) CreateContainer(ctx context.Context, name string, q container.CreateRequest) (string, error) {
	made, err := ask[container.CreateResponse](ctx, c, call{method: http.MethodPost, path: "/containers/create", query: url.Values{"name": {name}}, json: q})
	return made.ID, err
}

// InspectContainer takes a name, an ID or the start of one.
func (c *Client) InspectContainer(ctx context.Context, name string) (container.InspectResponse, error) {
	return ask[container.InspectResponse](ctx, c, get("/containers/"+name+"/json", nil))
}

// ListContainers has those with a label, running or not.
func (c *Client) ListContainers(ctx context.Context, label string) ([]container.Summary, error) {
	return ask[[]container.Summary](ctx, c, get("/containers/json", url.Values{"all": {"1"}, "filters": labelled(label)}))
}

// StartContainer succeeds for one that is running, too.
func (c *Client) StartContainer(ctx context.Context, id string) error {
	return c.do(ctx, post("/containers/"+id+"/start", nil))
}

// StopContainer kills it after so many seconds.
func (c *Client) StopContainer(ctx context.Context, id string, seconds int) error {
	return c.do(ctx, post("/containers/"+id+"/stop", url.Values{"t": {strconv.Itoa(seconds)}}))
}

// AwaitContainer returns its exit code once it is not running.
func (c *Client) AwaitContainer(ctx context.Context, id string) (int64, error) {
	exit, err := ask[container.WaitResponse](ctx, c, post("/containers/"+id+"/wait", url.Values{"condition": {"not-running"}}))
	return exit.StatusCode, err
}

// RenameContainer gives it another name.
func (c *Client) RenameContainer(ctx context.Context, id, name string) error {
	return c.do(ctx, post("/containers/"+id+"/rename", url.Values{"name": {name}}))
}

// RemoveContainer kills it, and removes with it the volumes that have no name.
func (c *Client) RemoveContainer(ctx context.Context, id string) error {
	return c.do(ctx, remove("/containers/"+id, url.Values{"force": {"1"}, "v": {"1"}}))
}

// Logs returns a container's last lines, in frames.
func (c *Client) Logs(ctx context.Context, id string, lines int) (io.ReadCloser, error) {
	return c.stream(ctx, get("/containers/"+id+"/logs", url.Values{"stdout": {"1"}, "stderr": {"1"}, "tail": {strconv.Itoa(lines)}}))
}

// Stat describes a container's file.
func (c *Client) Stat(ctx context.Context, id, path string) (stat container.PathStat, err error) {
	answer, err := c.send(ctx, call{method: http.MethodHead, path: "/containers/" + id + "/archive", query: url.Values{"path": {path}}})
	if err != nil {
		return stat, err
	}
	discard(answer)
	data, err := base64.StdEncoding.DecodeString(answer.Header.Get("X-Docker-Container-Path-Stat"))
	if err == nil {
		err = json.Unmarshal(data, &stat)
	}
	return stat, err
}

// Pack returns a container's file as a tar archive.
func (c *Client) Pack(ctx context.Context, id, path string) (io.ReadCloser, error) {
	return c.stream(ctx, get("/containers/"+id+"/archive", url.Values{"path": {path}}))
}

// Unpack puts a tar archive's files in a container's directory. They keep their
// owners, though Podman's default is to give them to the container's user.
func (c *Client) Unpack(ctx context.Context, id, dir string, archive io.Reader) error {
	query := url.Values{"path": {dir}, "noOverwriteDirNonDir": {"true"}, "copyUIDGID": {"false"}}
	return c.do(ctx, call{method: http.MethodPut, path: "/containers/" + id + "/archive", query: query, tar: archive})
}

// Export returns all of a container's files as a tar archive.
func (c *Client) Export(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.stream(ctx, get("/containers/"+id+"/export", nil))
}

// Import makes an image of such an archive, with lines of a Dockerfile. It returns an account of the work.
func (c *Client) Import(ctx context.Context, name string, archive io.Reader, changes []string) (io.ReadCloser, error) {
	query := url.Values{"fromSrc": {"-"}, "repo": {name}, "changes": changes}
	return c.stream(ctx, call{method: http.MethodPost, path: "/images/create", query: query, tar: archive})
}

// Commit makes an image of a container. The repository has no registry in its name.
func (c *Client) Commit(ctx context.Context, id, repository, tag string, labels map[string]string) error {
	query := url.Values{"container": {id}, "repo": {"docker.io/library/" + repository}, "tag": {tag}}
	return c.do(ctx, call{method: http.MethodPost, path: "/commit", query: query, json: container.Config{Labels: labels}})
}

// Build makes an image of the Dockerfile in a tar archive, and returns an account of the work.
func (c *Client) Build(ctx context.Context, name string, archive io.Reader, args, labels map[string]string) (io.ReadCloser, error) {
	query := url.Values{"t": {name}, "buildargs": asJSON(args), "labels": asJSON(labels), "rm": {"1"}, "forcerm": {"1"}}
	return c.stream(ctx, call{method: http.MethodPost, path: "/build", query: query, tar: archive})
}

// InspectImage takes a name or an ID.
func (c *Client) InspectImage(ctx context.Context, name string) (image.InspectResponse, error) {
	return ask[image.InspectResponse](ctx, c, get("/images/"+name+"/json", nil))
}

// ListImages has those with a label.
func (c *Client) ListImages(ctx context.Context, label string) ([]image.Summary, error) {
	return ask[[]image.Summary](ctx, c, get("/images/json", url.Values{"filters": labelled(label)}))
}

// RemoveImage leaves those that it was built on.
func (c *Client) RemoveImage(ctx context.Context, name string) error {
	return c.do(ctx, remove("/images/"+name, url.Values{"noprune": {"1"}}))
}

// CreateVolume returns the one that has the name already, if any does.
func (c *Client) CreateVolume(ctx context.Context, name string, labels map[string]string) (volume.Volume, error) {
	return ask[volume.Volume](ctx, c, call{method: http.MethodPost, path: "/volumes/create", json: volume.CreateRequest{Name: name, Labels: labels}})
}

// ListVolumes has those with a label.
func (c *Client) ListVolumes(ctx context.Context, label string) ([]volume.Volume, error) {
	list, err := ask[volume.ListResponse](ctx, c, get("/volumes", url.Values{"filters": labelled(label)}))
	return list.Volumes, err
}

// RemoveVolume fails for one that is in use.
func (c *Client) RemoveVolume(ctx context.Context, name string) error {
	return c.do(ctx, remove("/volumes/"+name, nil))
}
