package export

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/export/internal/merge"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/userfile"
	"gpuenv/resolver/problem"
)

// signature is in every export that has comments or free text.
const signature = "gpuenv export"

// save puts an export, as render gave it, into the file at path or the usual file of the folder at path.
func (f Format) save(ctx context.Context, r request, path string, text []byte) error {
	if isStream(path) {
		return writeStream(path, func(w io.Writer) error {
			_, err := w.Write(f.style.seal(f.Name, text))
			return err
		})
	}
	folder := ""
	isKernelFolder := f.Name == "jupyter" && filepath.Ext(path) != ".json" // Jupyter wants a folder for each kernel
	if isFolder(path) || strings.HasSuffix(path, "/") || isKernelFolder {
		folder, path = path, filepath.Join(path, f.file)
	}
	target, err := r.target(path, folder)
	if err != nil {
		return err
	}
	if info, err := os.Stat(target); err == nil && !info.Mode().IsRegular() {
		return problem.BadInput("%s is not a regular file", path).Hint("remove it, or name another file")
	}
	var setAside []string
	err = userfile.Update(ctx, target, r.Settings.Report, func(old []byte) ([]byte, error) {
		if len(bytes.TrimSpace(old)) == 0 {
			return f.style.seal(f.Name, text), nil
		}
		merged, err := f.style.merge(f.Name, old, text)
		setAside = merged.SetAside
		return []byte(merged.Text), err
	})
	if err != nil {
		return f.explain(path, err)
	}
	if len(setAside) > 0 {
		r.Settings.Report.Warn("%s had lines of an older gpuenv that you may have changed; "+
			"they are comments now, so take from them what you need: %s",
			path, strings.Join(setAside, ", "))
	}
	r.Settings.Report.Info("Wrote %s", path)
	return nil
}

func (f Format) explain(path string, err error) error {
	_, hasLines := f.style.(lines)
	edited, isEdited := errors.AsType[*merge.EditedError](err)
	switch {
	case errors.Is(err, merge.ErrForeign):
		refusal := foreign(path)
		if hasLines {
			refusal.Hint("to add the export to it, use `gpuenv export %s >> FILE` once; -o then keeps your lines",
				f.Name)
		}
		return refusal
	case isEdited:
		refusal := problem.BadInput("%s is left as it is: %w", path, err)
		if edited.Was != "" {
			refusal.Detail("it began: %s", edited.Was)
		}
		return refusal.
			Hint("put that line back, and write your change as a line of its own below it; -o keeps such lines").
			Hint("or export to another file, and compare the two")
	case errors.Is(err, merge.ErrSeveral):
		return problem.BadInput("%s is left as it is: %w", path, err).
			Hint("delete all but one of them, or give each a file of its own")
	case errors.Is(err, errEditedJSON):
		return problem.BadInput("%s is left as it is: %w", path, err).
			Hint("export to another file and carry your changes over, or remove this one")
	case errors.Is(err, userfile.ErrChanged):
		return problem.Failed("%s is left as it is: %w", path, err).Hint("run the command again")
	case errors.Is(err, context.Canceled):
		return err
	}
	return problem.Failed("%s could not be written: %w", path, err).
		Hint("check the free space, and the permissions of its folder")
}

func foreign(path string) *problem.Error {
	return problem.BadInput("%s exists, and gpuenv did not write it", path).
		Hint("name another file, or remove this one")
}

// target follows the links of an output. A cloned project may hold any link, so a link may lead out of
// the project only if the user named the link itself and its target exists.
// If the user named a folder and gpuenv chose the file in it, folder is that folder. Otherwise it is "".
func (r request) target(path, folder string) (string, error) {
	target, err := userfile.Target(path)
	if err != nil {
		return "", problem.BadInput("%s cannot be an output: %w", path, err).Hint("name another path")
	}
	root := paths.Real(r.Root)
	parent, _ := userfile.Target(cmp.Or(folder, filepath.Dir(path)))
	_, notLink := os.Readlink(path)
	switch {
	case paths.Inside(root, target), paths.Inside(parent, target):
		return target, nil
	case folder != "": // the user has not seen this name
	case notLink != nil, paths.Exists(target), !paths.Inside(root, parent):
		return target, nil
	}
	return "", problem.BadInput("%s leads out of the project, to %q", path, target).
		Hint("if that is where the export belongs, give that path to -o; otherwise remove the link")
}

// isStream tells a device or a pipe. /dev/stdout is one even while the shell has sent it to a file.
func isStream(path string) bool {
	if slices.Contains([]string{"/dev/stdout", "/dev/stderr"}, path) || sameFile(filepath.Dir(path), "/dev/fd") {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe) != 0
}

func writeStream(path string, write func(io.Writer) error) error {
	stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return cmp.Or(write(stream), stream.Close())
}

// endLastLine keeps `>> FILE` from joining an export to a last line that has no line end.
func endLastLine(out io.Writer) {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			_, _ = file.WriteString("\n")
		}
	}
}
