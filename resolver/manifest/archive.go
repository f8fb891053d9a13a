package manifest

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

func (r *reader) archives(inherited []Archive, list *node) []Archive {
	if list == nil {
		return inherited
	}
	var own []Archive
	for _, n := range items(list) {
		a := r.archive(n)
		for _, other := range own {
			sharesPlatform := other.Platform == a.Platform || other.Platform == "" || a.Platform == ""
			if other.Name == a.Name && sharesPlatform {
				r.fail(n, "give each its own name or platform",
					"the archive on line %d is named %q too", other.At.Line, a.Name)
			}
		}
		own = append(own, a)
	}
	kept := slices.DeleteFunc(slices.Clone(inherited), func(old Archive) bool {
		return slices.ContainsFunc(own, func(a Archive) bool { return a.Name == old.Name })
	})
	return append(kept, own...)
}

func (r *reader) archive(table *node) Archive {
	a := Archive{At: position(table)}
	for _, n := range r.entries(table, "name", "version", "url", "sha256", "size", "static", "platform") {
		switch keyOf(n) {
		case "name":
			a.Name, _ = parsed(r, n, archiveName, `write a short name, as in name = "tensorrt"`)
		case "version":
			a.Version, _ = parsed(r, n, version.Parse, `write numbers and dots, as in version = "10.3.0.26"`)
		case "url":
			text, _ := parsed(r, n, checkArchiveAddress, "write the address that the archive is downloaded from")
			a.URL, a.Address = PublicURL(text), artifact.NewAddress(text)
		case "sha256":
			a.Digest, _ = parsed(r, n, artifact.ParseDigest, "`sha256sum FILE` prints it")
		case "size":
			size, err := strconv.ParseInt(textOf(n), 0, 64)
			if a.Size = artifact.Size(size); err != nil || size <= 0 {
				r.fail(n, "write the number of bytes, or leave the key out", "size must be a whole number")
			}
		case "static":
			a.Static = r.flag(n)
		case "platform":
			const hint = "leave the key out for an archive that serves every platform"
			a.Platform, _ = parsed(r, n, artifact.ParsePlatform, hint)
		}
	}
	for _, key := range []string{"url", "sha256"} {
		if table.Kind == tomltree.Table && child(table, key) == nil {
			r.fail(table, "every [[archive]] needs a url and a sha256", "this archive has no %s", key)
		}
	}
	name, v := describeFile(ArchiveFile(a.URL))
	if a.Name == "" {
		a.Name = name
	}
	if a.Version.IsZero() {
		a.Version = v
	}
	return a
}

func archiveName(text string) (string, error) {
	name := strings.ToLower(text)
	if !nvidia.IsName(name) {
		return "", fmt.Errorf("%q must be letters, digits, '.', '-' and '_', as it becomes a folder's name", text)
	}
	return name, nil
}

// PublicURL is an archive's URL as a lock holds it: as written, unless it has a secret to leave out.
func PublicURL(text string) string {
	if address := artifact.NewAddress(text); address.HasSecret() {
		return address.String()
	}
	return text
}

// CheckArchiveURL accepts the URL of an archive that gpuenv can unpack, as a lock of any release may hold it.
func CheckArchiveURL(text string) (string, error) {
	if u, err := url.Parse(text); err == nil && u.User != nil {
		return "", errors.New("the URL holds credentials, which would be committed with the lock")
	}
	return checkArchiveAddress(text)
}

// checkArchiveAddress accepts a login too, which the manifest may hold.
func checkArchiveAddress(text string) (string, error) {
	if err := artifact.NewAddress(text).CheckURL(); err != nil {
		return "", err
	}
	file := ArchiveFile(text)
	endings := []string{".tar.xz", ".tar.gz", ".tgz", ".tar.zst", ".tar", ".zip"}
	hasEnding := func(ending string) bool { return strings.HasSuffix(strings.ToLower(file), ending) }
	if !slices.ContainsFunc(endings, hasEnding) {
		return "", fmt.Errorf("%q does not end in %s", file, strings.Join(endings, ", "))
	}
	return text, artifact.CheckPath(file)
}

// ArchiveFile is the file name at the end of an archive's URL.
func ArchiveFile(address string) string {
	u, err := url.Parse(PublicURL(address))
	if err != nil {
		return ""
	}
	return path.Base(u.Path)
}

// describeFile takes a name and a version from a file name such as TensorRT-10.3.0.26.Linux.tar.gz.
func describeFile(file string) (string, version.Version) {
	words := strings.FieldsFunc(strings.ToLower(file), func(r rune) bool { return r == '-' || r == '_' || r == '+' })
	name, v := "archive", version.New(0)
	for i, word := range words {
		if first, _, _ := strings.Cut(word, "."); i == 0 && nvidia.IsName(first) {
			name = first
		}
		word = strings.TrimPrefix(word, "v")
		number := strings.TrimSuffix(word[:len(word)-len(strings.TrimLeft(word, "0123456789."))], ".")
		if found, err := version.Parse(number); err == nil && found.Len() > 1 {
			return name, found
		}
	}
	return name, v
}
