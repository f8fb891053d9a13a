package installers

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"gpuenv/resolver/artifact"
)

// keptUVKeys are the user's settings that choose among releases, or say how to reach an index.
const keptUVKeys = `cache-dir no-cache offline native-tls system-certs allow-insecure-host
	http-proxy https-proxy no-proxy
	exclude-newer exclude-newer-package index-strategy prerelease resolution torch-backend`

// resolvingConfig gives the indexes that the user's installer resolves with: uv's where it has any, else pip's.
func resolvingConfig() (_ indexConfig, isPips bool) {
	for i, s := range []indexConfig{readUV(), readPip()} {
		isUnusable := func(text string) bool {
			address := artifact.NewAddress(text)
			return !address.IsURL() && !isFolder(address.String())
		}
		s.extra, s.links = slices.DeleteFunc(s.extra, isUnusable), slices.DeleteFunc(s.links, isUnusable)
		if s.main != "" && isUnusable(s.main) {
			// PyPI must not take the place of an index that was meant to replace it.
			s.main, s.noIndex = "", len(s.extra) == 0
			if len(s.extra) > 0 {
				s.main, s.extra = s.extra[len(s.extra)-1], s.extra[:len(s.extra)-1]
			}
		}
		if s.main != "" || s.noIndex || len(s.extra)+len(s.links) > 0 {
			return s, i > 0
		}
	}
	return indexConfig{}, false
}

// keptUVSettings reads those keys from the user's files. [pip] outranks the top, and the first file the second.
func keptUVSettings() map[string]any {
	kept := map[string]any{}
	for _, path := range slices.Backward(uvFiles()) {
		var file map[string]any
		if _, err := toml.Decode(readFile(path), &file); err != nil {
			continue
		}
		pip, _ := file["pip"].(map[string]any)
		maps.Copy(kept, file)
		maps.Copy(kept, pip)
	}
	maps.DeleteFunc(kept, func(key string, _ any) bool { return !slices.Contains(strings.Fields(keptUVKeys), key) })
	return kept
}

// UVSettings gives a uv.toml with which uv resolves as the user's installer would. It may hold logins.
// The indexes in first, and the pages of files in links, are searched before the user's own.
func UVSettings(first, links []string) (string, error) {
	s, isPips := resolvingConfig()
	settings := keptUVSettings()
	var indexes []map[string]any
	for _, address := range slices.Concat(first, s.extra) {
		indexes = append(indexes, map[string]any{"url": address})
	}
	if s.main != "" {
		indexes = append(indexes, map[string]any{"url": s.main, "default": true})
	}
	switch {
	case s.noIndex:
		settings["no-index"] = true
	case len(indexes) > 0:
		settings["index"] = indexes
	}
	if links = slices.Concat(links, s.links); len(links) > 0 {
		settings["find-links"] = links
	}
	switch {
	case len(first) > 0: // an index of one framework has a few old releases of other packages too
		settings["index-strategy"] = "unsafe-first-match"
	case isPips:
		settings["index-strategy"] = "unsafe-best-match"
	}
	if backend, ok := settings["torch-backend"]; ok {
		delete(settings, "torch-backend")
		settings["pip"] = map[string]any{"torch-backend": backend}
	}
	text, err := toml.Marshal(settings)
	return string(text), err
}

// Setting is one of the user's settings that says where packages come from.
type Setting struct {
	Name  string // as in a sentence: "uv's index"
	Index artifact.Address
}

// Settings lists them. A backend of PyTorch is given as the index that it stands for.
func Settings() []Setting {
	var all []Setting
	inFile, _ := keptUVSettings()["torch-backend"].(string)
	if backend := cmp.Or(os.Getenv("UV_TORCH_BACKEND"), inFile); backend != "" {
		all = append(all, Setting{"uv's torch-backend (UV_TORCH_BACKEND)", artifact.NewAddress("torch/" + backend)})
	}
	for i, s := range []indexConfig{readUV(), readPip()} {
		for _, text := range slices.Concat(s.extra, []string{s.main}, s.links) {
			if address := artifact.NewAddress(text); address.IsURL() {
				all = append(all, Setting{[]string{"uv", "pip"}[i] + "'s index " + address.String(), address})
			}
		}
	}
	return all
}
