package store

import (
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
)

// These list what a store holds, and pass over names that it would not have made, such as NFS's .nfsXXXX.

func (t tree) archives() ([]artifact.Digest, error) { return digestsIn(t.folder("listings"), ".json") }

func (t tree) objects() ([]artifact.Digest, error) {
	folders, err := namesIn(t.folder("objects"))
	var all []artifact.Digest
	for _, folder := range slices.DeleteFunc(folders, func(name string) bool { return len(name) != 2 }) {
		digests, err := digestsIn(t.folder("objects/"+folder), "")
		if err != nil {
			return nil, err
		}
		all = append(all, digests...)
	}
	return all, err
}

// viewNames includes a recipe whose view was never finished, and a view that has lost its recipe.
func (t tree) viewNames() ([]string, error) {
	names, err := namesIn(t.folder("views"))
	if err != nil {
		return nil, err
	}
	recipes, err := namesIn(t.folder("recipes"))
	for _, name := range recipes {
		names = append(names, strings.TrimSuffix(name, ".json"))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return len(name) != viewNameLength }), err
}

func digestsIn(folder, suffix string) ([]artifact.Digest, error) {
	names, err := namesIn(folder)
	var digests []artifact.Digest
	for _, name := range names {
		if digest, err := artifact.ParseDigest(strings.TrimSuffix(name, suffix)); err == nil {
			digests = append(digests, digest)
		}
	}
	return digests, err
}
