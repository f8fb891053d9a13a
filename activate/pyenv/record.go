package pyenv

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
)

// Claim is a line of a distribution's RECORD: a file that it says it installed.
type Claim struct {
	Path   string          // absolute, and lexically inside the environment
	Digest artifact.Digest // zero if the line gives no sha256
	size   int64           // -1 if the line gives none
	By     Distribution
}

const (
	maxRecord = 64 << 20
	// Two builds of a file this large do not have the same size by chance, and hashing it is slow.
	sizeSuffices = 16 << 20
)

// Record lists the distribution's files. It leaves out lines that are malformed or lead out of the
// environment. A distribution without a RECORD, as conda and Debian install some, has none.
func (d Distribution) Record() ([]Claim, error) { return d.claims("") }

// Binaries is Record for shared objects alone, and much quicker.
func (d Distribution) Binaries() ([]Claim, error) {
	if d.binaries == nil {
		return d.readRecordedBinaries()
	}
	claims, err := d.binaries()
	return slices.Clone(claims), err
}

func (d Distribution) readRecordedBinaries() ([]Claim, error) {
	claims, err := d.claims(".so")
	isOtherFile := func(c Claim) bool { return !nvidia.Soname(filepath.Base(c.Path)).IsLibrary() }
	return slices.DeleteFunc(claims, isOtherFile), err
}

func (d Distribution) claims(containing string) ([]Claim, error) {
	if filepath.Ext(d.Info) != ".dist-info" {
		return nil, nil
	}
	text, err := readLimited(filepath.Join(d.Info, "RECORD"), maxRecord)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var all []Claim
	for at := strings.Index(text, containing); at >= 0 && text != ""; at = strings.Index(text, containing) {
		var line string
		line, text, _ = strings.Cut(text[strings.LastIndexByte(text[:at], '\n')+1:], "\n")
		if claim, ok := d.parseClaim(strings.TrimSuffix(line, "\r")); ok {
			all = append(all, claim)
		}
	}
	return all, err
}

func (d Distribution) parseClaim(line string) (Claim, bool) {
	fields := strings.Split(line, ",")
	if strings.HasPrefix(line, `"`) {
		fields, _ = csv.NewReader(strings.NewReader(line)).Read()
	}
	if len(fields) != 3 || strings.ContainsRune(line, 0) {
		return Claim{}, false
	}
	claim := Claim{Path: filepath.Clean(fields[0]), size: -1, By: d}
	if !filepath.IsAbs(claim.Path) {
		claim.Path = filepath.Join(d.Site, claim.Path)
	}
	if encoded, ok := strings.CutPrefix(fields[1], "sha256="); ok {
		raw, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if err == nil && len(raw) == sha256.Size {
			claim.Digest = artifact.Digest(raw)
		}
	}
	if size, err := strconv.ParseInt(fields[2], 10, 64); err == nil {
		claim.size = size
	}
	return claim, claim.Path != d.Site && strings.HasPrefix(claim.Path, strings.TrimSuffix(d.prefix, "/")+"/")
}

// Owner picks, among the claims to one path, the one that describes the file on disk. There is none if the
// file is missing, or was replaced by something that no RECORD describes.
// A large file whose size fits one claim alone is not hashed.
func Owner(claims []Claim) (Claim, bool) {
	if len(claims) == 0 {
		return Claim{}, false
	}
	info, err := os.Stat(claims[0].Path)
	if err != nil {
		return Claim{}, false
	}
	hasOtherSize := func(c Claim) bool { return c.size >= 0 && c.size != info.Size() }
	fitting := slices.DeleteFunc(slices.Clone(claims), hasOtherSize)
	switch {
	case len(fitting) == 0:
		return Claim{}, false
	case len(fitting) == 1 && (fitting[0].size >= sizeSuffices || fitting[0].Digest.IsZero()):
		return fitting[0], true
	}
	digest, err := digestOf(claims[0].Path)
	if i := slices.IndexFunc(fitting, func(c Claim) bool { return c.Digest == digest }); i >= 0 && err == nil {
		return fitting[i], true
	}
	return Claim{}, false
}

func digestOf(path string) (artifact.Digest, error) {
	file, err := openRegular(path)
	if err != nil {
		return artifact.Digest{}, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return artifact.Digest(hash.Sum(nil)), err
}
