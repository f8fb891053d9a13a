package view

import (
	"path"
	"strings"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/store"
)

// fromConda gives a component's share of a conda package's files. One package may hold a whole toolkit.
func fromConda(c lockfile.Component, files []store.File) []store.File {
	var own []store.File
	for _, file := range files {
		owner, isKnown := nvidia.OfLibrary(path.Base(file.Path))
		switch {
		case strings.HasPrefix(file.Path, "info/licenses/") && file.Link == "":
			file.Path = path.Join("licenses", c.Name+"-"+c.Version.String(), path.Base(file.Path))
		case strings.HasPrefix(file.Path, "info/"), isKnown && owner.Name != c.Name:
			continue
		}
		own = append(own, file)
	}
	return own
}
