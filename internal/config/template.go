package config

// Template says what `berth serve` makes a sandbox from. Its keys are the flags of `berth up`,
// except that Checkout names the repository.
type Template struct {
	Provider  string          `toml:"provider"`
	Image     string          `toml:"image"`
	Dir       string          `toml:"dir"`
	Checkout  string          `toml:"checkout"`
	Base      string          `toml:"base"`
	Setup     string          `toml:"setup"`
	Host      string          `toml:"host"`
	SSHConfig string          `toml:"ssh_config"`
	Desktop   bool            `toml:"desktop"`
	Set       map[string]Text `toml:"set"`
}
