package installers

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
)

// uvOptions are the keys that a uv.toml may have both at its top and under [pip].
type uvOptions struct {
	IndexURL      string   `toml:"index-url"`
	ExtraIndexURL []string `toml:"extra-index-url"`
	FindLinks     []string `toml:"find-links"`
	NoIndex       bool     `toml:"no-index"`
}

type uvIndex struct {
	Name, URL         string
	Default, Explicit bool
}

// readUV follows docs.astral.sh/uv/concepts/configuration-files.
// The variables come first, then the user's file, then the system's. Their lists are joined.
func readUV() indexConfig {
	var s indexConfig
	s.addUVIndex(parseUVIndex(os.Getenv("UV_DEFAULT_INDEX"), true), "")
	for text := range strings.FieldsSeq(os.Getenv("UV_INDEX")) {
		s.addUVIndex(parseUVIndex(text, false), "")
	}
	s.addUVOptions(uvOptions{
		IndexURL: os.Getenv("UV_INDEX_URL"), ExtraIndexURL: strings.Fields(os.Getenv("UV_EXTRA_INDEX_URL")),
		FindLinks: strings.Split(os.Getenv("UV_FIND_LINKS"), ","),
	}, "")
	for _, path := range uvFiles() {
		var file struct {
			uvOptions
			Index []uvIndex
			Pip   uvOptions
		}
		if _, err := toml.Decode(readFile(path), &file); err != nil {
			continue // uv itself will complain of it
		}
		for _, index := range file.Index {
			s.addUVIndex(index, filepath.Dir(path))
		}
		s.addUVOptions(file.uvOptions, filepath.Dir(path))
		s.addUVOptions(file.Pip, filepath.Dir(path))
	}
	return s
}

func uvFiles() []string {
	if named := os.Getenv("UV_CONFIG_FILE"); named != "" {
		return []string{named}
	}
	if isTrue(os.Getenv("UV_NO_CONFIG")) {
		return nil
	}
	files, system := []string{userFile("uv/uv.toml")}, append(systemFiles("uv/uv.toml"), host.Path("/etc/uv/uv.toml"))
	if first := slices.IndexFunc(system, paths.IsFile); first >= 0 && !isTrue(os.Getenv("UV_NO_SYSTEM_CONFIG")) {
		files = append(files, system[first])
	}
	return files
}

// parseUVIndex reads URL or NAME=URL.
func parseUVIndex(text string, isDefault bool) uvIndex {
	if name, address, ok := strings.Cut(text, "="); ok && !strings.ContainsAny(name, ":/") {
		return uvIndex{Name: name, URL: address, Default: isDefault}
	}
	return uvIndex{URL: text, Default: isDefault}
}

func (s *indexConfig) addUVIndex(index uvIndex, folder string) {
	switch address := resolveIn(folder, index.withLogin()); {
	case index.Explicit: // it serves only the packages that a project assigns to it
	case index.Default:
		s.main = cmp.Or(s.main, address)
	default:
		s.extra = append(s.extra, address)
	}
}

func (s *indexConfig) addUVOptions(options uvOptions, folder string) {
	s.main, s.noIndex = cmp.Or(s.main, resolveIn(folder, options.IndexURL)), s.noIndex || options.NoIndex
	for _, address := range options.ExtraIndexURL {
		s.extra = append(s.extra, resolveIn(folder, address))
	}
	for _, address := range options.FindLinks {
		s.links = append(s.links, resolveIn(folder, address))
	}
}

// withLogin gives the index's URL with what UV_INDEX_NAME_USERNAME and UV_INDEX_NAME_PASSWORD hold.
func (index uvIndex) withLogin() string {
	prefix := "UV_INDEX_" + strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(index.Name))
	user, password := os.Getenv(prefix+"_USERNAME"), os.Getenv(prefix+"_PASSWORD")
	address, err := url.Parse(index.URL)
	hasLogin := index.Name != "" && user+password != ""
	if !hasLogin || err != nil || address.Host == "" {
		return index.URL
	}
	address.User = url.UserPassword(user, password)
	return address.String()
}

// resolveIn resolves a path in a file that lies in folder.
func resolveIn(folder, location string) string {
	location = strings.TrimSpace(location)
	if location == "" || strings.Contains(location, "://") || filepath.IsAbs(location) {
		return location
	}
	return filepath.Join(folder, location)
}
