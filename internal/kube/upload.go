package kube

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/internal/guestbin"
	"github.com/berth-sh/berth/provider"
)

// receiveScript takes the guest and its file from stdin, unless an earlier container of the pod has.
// So the values of variables are in no object of the cluster. Kubernetes would expand a "$(".
const receiveScript = `[ -x ` + guestDir + `/berth ] || (
	cd ` + guestDir + ` && read -r ask && uname -m && read -r size && IFS= read -r config && printf %s "$config" >` + provider.ConfigFile + ` &&
	head -c "$size" >new && chmod 555 new && mv new berth && echo received
) || { echo failed; exit 1; }
`

const uploadLimit = 5 * time.Minute

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

func (c *cluster) upload(ctx context.Context, d *draft, pod *core.Pod, container string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, uploadLimit, startFailed("copying berth into it took more than %v", uploadLimit))
	defer cancel()
	r := c.run(pod, container, nil)
	defer context.AfterFunc(ctx, func() { r.hangUp() })()
	defer r.hangUp()
	err := sendGuest(r, d)
	if !errors.Is(err, errNotTaken) {
		return err
	}
	// The container's end says more than the connection's.
	if why := c.whyEnded(ctx, pod, container); why != nil {
		return startFailed("%v", why)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.hangUp() {
		return cmp.Or(r.err, err)
	}
	return err
}

var errNotTaken = startFailed("its sh did not take berth in, for which it needs uname, head, chmod and mv")

func sendGuest(r *remote, d *draft) error {
	answers := bufio.NewScanner(r)
	if _, err := io.WriteString(r, "\n"); err != nil || !answers.Scan() || answers.Text() == "failed" {
		return errNotTaken
	}
	path, err := d.Guest(cmp.Or(architectures[answers.Text()], fmt.Sprintf("%.40q", answers.Text())))
	if err != nil {
		return err
	}
	guest, err := os.Open(path)
	if err != nil {
		return err
	}
	defer guest.Close()
	program, size, err := guestbin.Loaded(guest)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	go io.Copy(r, io.MultiReader(strings.NewReader(fmt.Sprintf("%d\n%s\n", size, d.Config)), program)) //nolint:errcheck // the answer tells
	if !answers.Scan() || answers.Text() != "received" {
		return errNotTaken
	}
	return nil
}
