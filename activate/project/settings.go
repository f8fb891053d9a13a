package project

import (
	"os"
	"path/filepath"
	"strings"

	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// Settings is what the environment and the common flags say. Folders in it are absolute.
type Settings struct {
	Dir     string           // where the command was started, after -C
	Env     string           // the named environment
	Home    string           // GPUENV_HOME
	Index   string           // GPUENV_INDEX, with any secret: use IndexAddress
	Mirrors []string         // GPUENV_MIRROR, likewise: use MirrorAddresses
	PyPI    artifact.Address // GPUENV_PYPI
	Conda   artifact.Address // GPUENV_CONDA
	Shared  []string         // GPUENV_SHARED
	Target  manifest.Target  // what --driver and --gpus ask for
	Offline bool
	AskUV   bool // GPUENV_ASK_UV: a lock may ask uv what it would install
	Report  *report.Reporter
}

// ReadSettings reads the GPUENV_ variables. Dir, Env and Report are left to the caller.
func ReadSettings() (Settings, error) {
	s := Settings{Home: os.Getenv("GPUENV_HOME"), Index: location(os.Getenv("GPUENV_INDEX"))}
	if s.Home == "" {
		data := os.Getenv("XDG_DATA_HOME")
		if !filepath.IsAbs(data) {
			home, err := os.UserHomeDir()
			if err != nil {
				return s, problem.BadInput("there is no place for the store: neither GPUENV_HOME nor HOME is set").
					Hint("set GPUENV_HOME to a folder that you can write")
			}
			data = filepath.Join(home, ".local", "share")
		}
		s.Home = filepath.Join(data, "gpuenv")
	}
	s.Home = location(s.Home)
	s.Mirrors = locations(artifact.SplitAddresses(os.Getenv("GPUENV_MIRROR"), isPresent))
	s.PyPI = artifact.NewAddress(location(os.Getenv("GPUENV_PYPI"))).Trusted()
	s.Conda = artifact.NewChannelAddress(location(os.Getenv("GPUENV_CONDA"))).Trusted()
	s.Shared = locations(strings.Split(os.Getenv("GPUENV_SHARED"), ":"))
	s.Offline, s.AskUV = isOn("GPUENV_OFFLINE", false), isOn("GPUENV_ASK_UV", true)
	return s, nil
}

func isOn(variable string, byDefault bool) bool {
	switch strings.ToLower(strings.TrimSpace(os.Getenv(variable))) {
	case "":
		return byDefault
	case "0", "false", "no", "off":
		return false
	}
	return true
}

// IndexAddress is the index that the user named, or the zero Address.
func (s Settings) IndexAddress() artifact.Address { return artifact.NewAddress(s.Index).Trusted() }

// MirrorAddresses are the mirrors that the user named.
func (s Settings) MirrorAddresses() []artifact.Address {
	var mirrors []artifact.Address
	for _, mirror := range s.Mirrors {
		mirrors = append(mirrors, artifact.NewAddress(mirror).Trusted())
	}
	return mirrors
}

func isPresent(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func locations(list []string) []string {
	var all []string
	for _, item := range list {
		if item = location(item); item != "" {
			all = append(all, item)
		}
	}
	return all
}

// location tidies a URL, and makes a folder absolute.
func location(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "file://")
	if text == "" || isURL(text) {
		return strings.TrimRight(text, "/")
	}
	if absolute, err := filepath.Abs(text); err == nil {
		return absolute
	}
	return text
}

func isURL(text string) bool { return strings.Contains(text, "://") }
