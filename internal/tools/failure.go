package tools

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/provider"
)

// The codes of failures, besides those of providers and of package computers.
const (
	codeBadArgs        provider.Code = "bad_args"
	codeUnknownTool    provider.Code = "unknown_tool"
	codeNotGranted     provider.Code = "not_granted"
	codeCancelled      provider.Code = "cancelled"
	codeNotFound       provider.Code = "not_found"
	codeDenied         provider.Code = "permission_denied"
	codeNotText        provider.Code = "not_text"
	codeTooLarge       provider.Code = "too_large"
	codeNoMatch        provider.Code = "no_match"
	codeAmbiguous      provider.Code = "ambiguous_match"
	codeUnknownProcess provider.Code = "unknown_process"
	codeTooMany        provider.Code = "too_many_processes"
	codeNoCheckpoint   provider.Code = "checkpoint_failed"
	codeUnsupported    provider.Code = "unsupported_on_transport"
	codeLost           provider.Code = "remote_session_lost"
	codeRestarted      provider.Code = "remote_session_restarted"
	codeTimeout        provider.Code = "remote_timeout"
	codeWaitTimeout    provider.Code = "wait_timeout"
	codeFailed         provider.Code = "failed"
)

// Failure is why a call did not work.
type Failure struct {
	Code    provider.Code `json:"code"`
	Message string        `json:"message"`
	// OutcomeUnknown says to look before trying again.
	OutcomeUnknown bool `json:"outcome_unknown,omitempty"`
	// Cause is the error.
	Cause error `json:"-"`
}

func badArgs(format string, args ...any) error { return provider.Errorf(codeBadArgs, format, args...) }

func codeOf(err error) provider.Code {
	if errors.Is(err, berth.ErrLost) && !errors.Is(err, codeRestarted) {
		return codeLost
	}
	if code, ok := errors.AsType[provider.Code](err); ok {
		return code
	}
	for _, kind := range []struct {
		err  error
		code provider.Code
	}{
		{context.Canceled, codeCancelled},
		{context.DeadlineExceeded, codeTimeout},
		{fs.ErrNotExist, codeNotFound},
		{fs.ErrPermission, codeDenied},
		{errors.ErrUnsupported, codeUnsupported},
	} {
		if errors.Is(err, kind.err) {
			return kind.code
		}
	}
	return codeFailed
}

func failed(computer string, err error, changes bool) Reply {
	f := &Failure{Code: codeOf(err), Message: err.Error(), Cause: err}
	f.OutcomeUnknown = errors.Is(err, berth.ErrOutcomeUnknown) || changes && (f.Code == codeLost || f.Code == codeTimeout)
	text := string(f.Code) + ": " + f.Message
	if f.OutcomeUnknown {
		text += " (outcome_unknown: it may have taken effect, so look before you try again)"
	}
	return Reply{Failure: f, Text: text, Data: encode(struct {
		OK        bool      `json:"ok"`
		Computer  string    `json:"computer"`
		Timestamp time.Time `json:"timestamp"`
		Error     *Failure  `json:"error"`
	}{false, computer, now(), f})}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }
