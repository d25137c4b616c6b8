package pluginwire

// ManifestArg makes a plugin print its Manifest.
const ManifestArg = "manifest"

// Manifest says what a plugin is.
type Manifest struct {
	ID         string `json:"id"`
	Version    string `json:"version"`
	APIVersion int    `json:"api_version"`
	// Entrypoint has the arguments that make the plugin a worker.
	Entrypoint []string `json:"entrypoint"`
	// Env names more variables for the worker. A name may end in "*".
	Env     []string `json:"env,omitempty"`
	Drivers []Driver `json:"drivers"`
}

// Driver is a provider. Its Key is what follows --provider.
type Driver struct {
	Key              string             `json:"key"`
	DisplayName      string             `json:"display_name"`
	ConfigSchema     map[string]Setting `json:"config_schema,omitempty"`
	Capabilities     map[string]bool    `json:"capabilities,omitempty"`
	AcquireTimeoutMs uint32             `json:"acquire_timeout_ms,omitzero"`
}

// Setting describes one key of a Driver's settings.
type Setting struct {
	Description string `json:"description"`
	Required    bool   `json:"required,omitzero"`
	Secret      bool   `json:"secret,omitzero"`
	// Path is set for a list of the caller's files, with ":" between them.
	Path bool `json:"path,omitzero"`
}
