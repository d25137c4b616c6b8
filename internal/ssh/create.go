package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/remote"
	"github.com/berth-sh/berth/provider"
)

// Create implements [provider.Provider].
func (p Provider) Create(ctx context.Context, spec provider.Spec) (provider.Created, error) {
	c, err := guestconfig.New(spec)
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	// Neither means anything on the host.
	c.Policy.FilePath, c.Deadline = "", time.Time{}

	hash, err := p.createGuest(ctx, spec, c)
	if err == nil {
		return provider.Created{Handle: hash, ExpiresAt: spec.Deadline}, nil
	}
	unfit, isUnfit := errors.AsType[*unfitError](err)
	if !isUnfit {
		return provider.Created{}, err
	}
	if c.OwnDir || p.run != nil {
		return provider.Created{}, provider.NothingMade(unfit)
	}
	if setting := c.Policy.Restriction(); setting != "" {
		return provider.Created{}, provider.NothingMade(
			fmt.Errorf("%w; even with --unconfined, a plain machine could not enforce %s", unfit, setting))
	}
	if !spec.Settings.Unconfined {
		return provider.Created{}, provider.NothingMade(fmt.Errorf("%w; --unconfined accepts a plain machine, which nothing confines", unfit))
	}
	if err := p.createPlain(ctx, spec.Ref, c.Policy.Env()); err != nil {
		return provider.Created{}, err
	}
	notify(spec, unfit.why+"; this is a plain machine, which nothing confines")
	return provider.Created{Handle: plainHandle, Plain: true}, nil
}

func notify(spec provider.Spec, line string) {
	if spec.Notify != nil {
		spec.Notify(oneLine(line))
	}
}

// createGuest returns an unfitError only if nothing is left of the machine.
func (p Provider) createGuest(ctx context.Context, spec provider.Spec, c guestconfig.Config) (hash string, _ error) {
	s, err := p.open(ctx, spec.Ref, script{files: []string{"launch"}, vars: map[string]string{"hash": "", "any": ""}}, io.Discard)
	if err != nil {
		return "", provider.NothingMade(err)
	}
	defer s.close()
	l := launcher{guest: spec.Guest, progress: spec.Progress}
	if err := l.launch(ctx, s); err != nil {
		return "", provider.NothingMade(err)
	}
	request := remote.Request{Verb: remote.Create, Installation: spec.Installation, ID: spec.ID, Config: c.Encode()}
	request.SetDeadline(spec.Deadline)
	reply, err := s.ask(ctx, request)
	for _, line := range reply.Notices {
		notify(spec, line)
	}
	if !reply.NothingMade {
		return l.hash, err
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = &unfitError{fmt.Sprintf("berth cannot confine on %s: %v", spec.Settings.Host, err)}
	}
	return "", provider.NothingMade(err)
}

func (p Provider) createPlain(ctx context.Context, ref provider.Ref, env []string) error {
	line, err := exports(env)
	if err != nil {
		return provider.NothingMade(err)
	}
	s, err := p.open(ctx, ref, script{files: []string{"plain"}, vars: map[string]string{"dir": ref.Settings.Dir}}, io.Discard)
	if err != nil {
		return provider.NothingMade(err) // the script makes the machine only after the line
	}
	defer s.close()
	fmt.Fprintln(s.stdin, line) // a failure shows in the read
	word, _, err := s.word(ctx)
	if err == nil && word != "done" {
		err = s.unexpected(word)
	}
	return err
}
