package provider

import "fmt"

// Code is the kind of a failure. An [*Error] matches its Code with [errors.Is].
type Code string

func (c Code) Error() string { return string(c) }

// What a caller asked for is malformed or not known.
const (
	InvalidName       Code = "invalid_id"
	ReservedName      Code = "reserved_id"
	InvalidProvider   Code = "invalid_transport"
	InvalidPlatform   Code = "invalid_platform"
	InvalidContainer  Code = "invalid_container"
	InvalidHost       Code = "invalid_host"
	InvalidUser       Code = "invalid_user"
	InvalidPort       Code = "invalid_port"
	InvalidKnownHosts Code = "invalid_known_hosts"
	InvalidSettings   Code = "invalid_settings"
	UnknownMachine    Code = "unknown_computer"
	NameTaken         Code = "name_taken"
)

// A machine can never be used again. Only these let berth replace it, so a provider
// must be sure.
const (
	Gone               Code = "container_gone"
	Expired            Code = "expired"
	DifferentWorkspace Code = "different_workspace"
)

// Other failures.
const (
	// Unavailable is a failure that may pass: the network, or an answer of 429 or 5xx.
	Unavailable Code = "unavailable"
	// WorkerDown says that a plugin is not running. Such an error is Unavailable too.
	WorkerDown Code = "worker_down"
	// NotOurs says that something lacks berth's labels, and OtherOwner that it has
	// another machine's. It was left alone.
	NotOurs       Code = "not_spawned"
	OtherOwner    Code = "other_session"
	ImageMissing  Code = "spawn_image_missing"
	StartFailed   Code = "spawn_failed"
	CleanupFailed Code = "cleanup_failed"
)

// Error is a failure of a known kind.
type Error struct {
	// Code may be empty.
	Code Code
	// Err says in one line what happened and what to do next.
	Err error
	// NothingMade, from Create, says that there is certainly nothing to destroy.
	NothingMade bool
}

// Errorf returns an Error with a message made as by [fmt.Errorf].
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// NothingMade marks an error of Create as leaving nothing to destroy. err may be nil.
func NothingMade(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Err: err, NothingMade: true}
}

func (e *Error) Error() string { return e.Err.Error() }

// Unwrap returns Code, if it is set, and Err.
func (e *Error) Unwrap() []error {
	if e.Code == "" {
		return []error{e.Err}
	}
	return []error{e.Code, e.Err}
}
