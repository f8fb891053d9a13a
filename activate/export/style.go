package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpuenv/activate/export/internal/merge"
	"gpuenv/resolver/artifact"
)

// style is how a format tells what gpuenv wrote from what the user did.
type style interface {
	// seal adds to an export what merge will need.
	seal(format string, export []byte) []byte
	// merge gives the file that holds the sealed export in place of an earlier one.
	merge(format string, old, export []byte) (merge.Result, error)
}

// lines is a format to which the user can add lines.
type lines struct{ comment string }

func (l lines) seal(format string, export []byte) []byte {
	return slices.Concat(export, []byte(merge.Syntax{Format: format, Comment: l.comment}.Seal(string(export))))
}

func (l lines) merge(format string, old, export []byte) (merge.Result, error) {
	return merge.Syntax{Format: format, Comment: l.comment}.Merge(string(old), string(export))
}

var errEditedJSON = errors.New("it was changed after gpuenv wrote it, and JSON cannot be merged")

// replaceJSON gives the new export, if the old one is as gpuenv wrote it.
func replaceJSON(old, sealed []byte, isUnedited bool) (merge.Result, error) {
	switch {
	case isUnedited:
		return merge.Result{Text: string(sealed)}, nil
	case bytes.Contains(old, []byte(signature)):
		return merge.Result{}, errEditedJSON
	}
	return merge.Result{}, merge.ErrForeign
}

// digestWithout is the sha256 of a JSON document on one line, with one of its strings emptied.
func digestWithout(document []byte, value string) artifact.Digest {
	var compact bytes.Buffer
	_ = json.Compact(&compact, document) // what is not JSON matches no digest
	return artifact.Sum([]byte(strings.Replace(compact.String(), `"`+value+`"`, `""`, 1) + "\n"))
}

// billStyle needs no seal, as a bill's serial number is made from the digest of the rest.
type billStyle struct{}

func (billStyle) seal(_ string, export []byte) []byte { return export }

func (billStyle) merge(_ string, old, export []byte) (merge.Result, error) {
	var bill struct{ SerialNumber string }
	_ = json.Unmarshal(old, &bill)
	digest := digestWithout(old, bill.SerialNumber)
	return replaceJSON(old, export, strings.HasSuffix(bill.SerialNumber, fmt.Sprintf("-%x", digest[10:16])))
}

// kernelStyle keeps a checksum in the kernel's metadata.
type kernelStyle struct{}

func (kernelStyle) seal(_ string, export []byte) []byte {
	const madeBy = `"made_by": "` + signature + `"`
	with := func(checksum string) []byte {
		return bytes.Replace(export, []byte(madeBy), []byte(madeBy+",\n    \"checksum\": \""+checksum+`"`), 1)
	}
	return with(kernelChecksum(with(""), ""))
}

func kernelChecksum(kernel []byte, stated string) string {
	return digestWithout(kernel, stated).String()[:16]
}

func (k kernelStyle) merge(format string, old, export []byte) (merge.Result, error) {
	var kernel struct{ Metadata struct{ Checksum string } }
	_ = json.Unmarshal(old, &kernel)
	stated := kernel.Metadata.Checksum
	return replaceJSON(old, k.seal(format, export), stated == kernelChecksum(old, stated) || isUnsealedKernel(old))
}

// isUnsealedKernel reports whether release 0.1.0, which kept no checksum, could have written a kernel.
func isUnsealedKernel(file []byte) bool {
	var spec kernelSpec
	decoder := json.NewDecoder(bytes.NewReader(file))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&spec) != nil || decoder.More() {
		return false
	}
	const command = `^.+\nrun\n--project\n(.+)\n(?:--env\n(.+)\n)?` +
		`--\n(.+)\n-m\nipykernel_launcher\n-f\n\{connection_file\}$`
	found := regexp.MustCompile(command).FindStringSubmatch(strings.Join(spec.Argv, "\n"))
	if found == nil {
		return false
	}
	title, python := filepath.Base(found[1]), "python3"
	if found[2] != "" {
		title += "-" + found[2]
	}
	for name, value := range spec.Env {
		switch name {
		case "VIRTUAL_ENV", "CONDA_PREFIX":
			python = filepath.Join(strings.ReplaceAll(value, "$$", "$"), "bin", "python")
		case "GPUENV_HOME", "GPUENV_INDEX", "GPUENV_MIRROR", "GPUENV_SHARED":
		default:
			return false
		}
	}
	hasOwnNames := spec.DisplayName == title+" (gpuenv)" && spec.Language == "python" && found[3] == python
	return hasOwnNames && spec.Metadata.Debugger && spec.Metadata.MadeBy == signature
}
