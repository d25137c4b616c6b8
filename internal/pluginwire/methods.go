package pluginwire

import (
	"time"

	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// Method names a request or a notification.
type Method string

// berth's requests. All but the first are verbs, which a worker lists if it serves them.
const (
	Initialize     Method = "initialize"
	ValidateConfig Method = "validateConfig"
	Probe          Method = "probe"
	Acquire        Method = "acquire"
	Resume         Method = "resume"
	Stop           Method = "stop"
	Release        Method = "release"
	Destroy        Method = "destroy"
	Inspect        Method = "inspect"
	Execute        Method = "execute"
	ExecuteInput   Method = "executeInput"
	DuplexOpen     Method = "duplexOpen"
	DuplexWrite    Method = "duplexWrite"
	DuplexStop     Method = "duplexStop"
	DuplexClose    Method = "duplexClose"
	Shutdown       Method = "shutdown"
)

// berth's notifications, and then the worker's.
const (
	Cancel Method = "cancel"
	Ack    Method = "ack"

	Notice        Method = "notice"
	ExecuteOutput Method = "executeOutput"
	DuplexData    Method = "duplexData"
	DuplexExit    Method = "duplexExit"
)

// GuestDir is where the commands in requests expect the guest.
const GuestDir = "/.berth"

// Greeting is for Initialize.
type Greeting struct {
	APIVersion int      `json:"api_version"`
	Manifest   Manifest `json:"manifest"`
	// Config is the driver's table in the user's file.
	Config map[string]string `json:"config"`
}

// Greeted answers it.
type Greeted struct {
	OK    bool     `json:"ok"`
	Verbs []Method `json:"verbs"`
}

// Place is for ValidateConfig, which answers with one, and for Probe and Inspect.
type Place struct {
	Driver       string            `json:"driver,omitzero"`
	Settings     provider.Settings `json:"settings"`
	Installation string            `json:"installation,omitzero"`
	// All asks Inspect for the machines of other installations too.
	All bool `json:"all,omitzero"`
}

// Inspected answers Inspect.
type Inspected struct {
	Machines []provider.Found `json:"machines"`
}

// Machine is a [provider.Ref].
type Machine struct {
	Driver       string            `json:"driver"`
	Installation string            `json:"installation"`
	ID           string            `json:"id"`
	Name         string            `json:"name,omitzero"`
	Handle       string            `json:"handle,omitzero"`
	Owner        string            `json:"owner,omitzero"`
	Environment  string            `json:"environment,omitzero"`
	Settings     provider.Settings `json:"settings"`
	Unattended   bool              `json:"unattended,omitzero"`
	// Guests are by architecture.
	Guests map[string]Guest `json:"guests,omitempty"`
}

// Guest has the path of one, or why there is none.
type Guest struct {
	Path    string `json:"path,omitzero"`
	Problem string `json:"problem,omitzero"`
}

// About is for Resume, Stop, Release and Destroy.
type About struct {
	Machine Machine `json:"machine"`
}

// Order is for Acquire.
type Order struct {
	Machine     Machine   `json:"machine"`
	Run         string    `json:"run,omitzero"`
	Policy      Policy    `json:"policy"`
	Deadline    time.Time `json:"deadline,omitzero"`
	IdleLimitMs int64     `json:"idle_limit_ms,omitzero"`
	// GuestConfig and Serve are left out if the machine is to be a plain one.
	GuestConfig []byte   `json:"guest_config,omitempty"`
	Serve       []string `json:"serve,omitempty"`
}

// Policy is the user's settings, with no file to read, no default to know, and no door, since those are berth's work.
type Policy struct {
	// Network is "none" or "host".
	Network string `json:"network"`
	// Env has "NAME=VALUE".
	Env      []string `json:"env"`
	Write    []string `json:"write,omitempty"`
	Read     []string `json:"read,omitempty"`
	Deny     []string `json:"deny,omitempty"`
	ReadOnly bool     `json:"read_only,omitzero"`
	Strict   bool     `json:"strict,omitzero"`
	Memory   int64    `json:"memory,omitzero"`
	Pids     int      `json:"pids,omitzero"`
}

// Settings returns p as a provider gets it.
func (p Policy) Settings() policy.Settings {
	s := policy.Settings{Network: new(policy.NoNetwork), Env: p.Env, Write: p.Write, Read: p.Read, Deny: p.Deny, Memory: p.Memory, Pids: p.Pids}
	if p.Network == "host" {
		s.Network = new(policy.HostNetwork)
	}
	if p.ReadOnly {
		s.ReadOnly = new(true)
	}
	if p.Strict {
		s.Strict = new(true)
	}
	return s
}

// Made answers an Order.
type Made struct {
	Handle    string    `json:"handle"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Plain     bool      `json:"plain,omitzero"`
}

// Start is for Execute and DuplexOpen.
type Start struct {
	Machine Machine  `json:"machine"`
	Route   uint64   `json:"route"`
	Argv    []string `json:"argv"`
	Env     []string `json:"env,omitempty"`
	Dir     string   `json:"dir,omitzero"`
	// Stdin says that ExecuteInput will follow.
	Stdin bool `json:"stdin,omitzero"`
}

// Piece is for all that concerns an open route, and answers Execute and DuplexOpen.
type Piece struct {
	Route   uint64 `json:"route,omitzero"`
	Session string `json:"session,omitzero"`
	Data    []byte `json:"data,omitempty"`
	// Stream is "stdout" or "stderr", in ExecuteOutput.
	Stream string `json:"stream,omitzero"`
	// EOF ends ExecuteInput.
	EOF bool `json:"eof,omitzero"`
	// Bytes is for Ack.
	Bytes int `json:"bytes,omitzero"`
	// ExitCode is nil if the process was lost, or its end is not known. Error then says why.
	ExitCode *int   `json:"exit_code,omitzero"`
	Error    *Error `json:"error,omitzero"`
}

// Aside is for Cancel and Notice, which concern the request with ID.
type Aside struct {
	ID       uint64 `json:"id"`
	Text     string `json:"text,omitzero"`
	Progress bool   `json:"progress,omitzero"`
}
