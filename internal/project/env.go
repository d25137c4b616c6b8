package project

import (
	"os"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/npmrc"
	"github.com/berth-sh/berth/policy"
)

// passedVariables reach a command without being named. Those that locate
// caches are set by package toolcache.
var passedVariables = strings.Fields(`
	PATH HOME USER LOGNAME SHELL TZ LANG LANGUAGE LC_*
	TERM TERMINFO TERMINFO_DIRS COLORTERM TERM_PROGRAM NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE LS_COLORS COLUMNS LINES
	EDITOR VISUAL PAGER LESS MANPATH CI
	XDG_CONFIG_HOME XDG_DATA_HOME XDG_CONFIG_DIRS XDG_DATA_DIRS
	GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL GIT_EDITOR GIT_PAGER
	GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM GIT_EXEC_PATH
	SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS NIX_SSL_CERT_FILE PIP_CERT
	CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
	GOROOT GOPATH GOENV GOFLAGS GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOTOOLCHAIN GOOS GOARCH CGO_ENABLED
	RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE
	NODE_PATH NVM_DIR NVM_BIN FNM_DIR VOLTA_HOME PNPM_HOME BUN_INSTALL PLAYWRIGHT_BROWSERS_PATH
	PYENV_ROOT PYENV_VERSION VIRTUAL_ENV PYTHONPATH PYTHONHOME PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PIP_FIND_LINKS CONDA_PREFIX
	JAVA_HOME MAVEN_HOME SDKMAN_DIR ANDROID_HOME DOTNET_ROOT GEM_HOME GEM_PATH RBENV_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR
	NIX_PATH NIX_PROFILES LOCALE_ARCHIVE`)

// defaultPath stands in for a PATH that is not set.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// proxyVariables are passed as well when the host's network is.
var proxyVariables = strings.Fields(`HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy`)

// Passed returns those of environ that a command gets without their being named, and more.
func Passed(environ []string, more ...string) []string {
	env := slices.DeleteFunc(policy.Policy{Env: slices.Concat(passedVariables, more)}.Environ(environ), npmrc.HoldsPassword)
	if !slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") && entry != "PATH=" }) {
		env = append(env, "PATH="+defaultPath)
	}
	return env
}

// defaultEnv returns the variables that every command gets, as "NAME=VALUE".
func (p *Project) defaultEnv(network policy.Network) []string {
	var more []string
	if network == policy.HostNetwork {
		more = proxyVariables
	}
	return slices.Concat(Passed(os.Environ(), more...), []string{"HOME=" + p.home, "PWD=" + p.Dir, "BERTH_SANDBOX=1"}, rootEnv())
}

func rootEnv() []string {
	if os.Geteuid() != 0 {
		return nil
	}
	return []string{"TAR_OPTIONS=--no-same-owner"} // restoring owners takes a capability
}
