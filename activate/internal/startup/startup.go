// Package startup keeps the files through which an attached Python asks gpuenv for its stack. In site-packages:
//
//	00-gpuenv.pth, 00-gpuenv.start    call the package below when Python starts
//	_gpuenv_startup/*.py              the same in every environment
//	_gpuenv_startup/attachment.txt    KEY=VALUE lines; the only file with a path in it
//
// They belong to no distribution, since `uv sync` uninstalls those that it does not know. The entry files are
// written last and removed first, so Python never meets one without its package. Nothing is written or removed
// through a link that leaves the environment, which may have come in a clone.
package startup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/owner"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/tomlsafe"
	"gpuenv/resolver/version"
)

const (
	packageName = "_gpuenv_startup"
	recordName  = "attachment.txt"
	sitePattern = "lib*/python3*/site-packages"
)

type file struct{ name, text string }

// entryFiles are the files that make Python call the package. PEP 829 replaces the first with the second.
// Their names sort before other packages' files, so that little has run by the time that Python starts again.
func entryFiles() (pth, start file) {
	pth = file{"00-gpuenv.pth", "import " + packageName + "; " + packageName + ".start()\n"}
	start = file{"00-gpuenv.start", packageName + ":start\n"}
	return pth, start
}

// entryFilesFor leaves the .start file out until Python 3.18, which is the first to ignore the other.
// To run it, 3.15 imports pkgutil and re before each of the two starts, which doubles the cost of attaching.
func entryFilesFor(python version.Version) []file {
	pth, start := entryFiles()
	if !python.IsZero() && python.Less(version.New(3, 18)) {
		return []file{pth}
	}
	return []file{pth, start}
}

// EntryPattern matches the files without which Python runs nothing of gpuenv's.
func EntryPattern(prefix string) string { return filepath.Join(prefix, sitePattern, "00-gpuenv.*") }

// Attachment ties a Python environment to a project. Its paths are absolute.
type Attachment struct {
	Prefix  string // of the Python environment, a real path
	Project string
	Env     string
	Program string // gpuenv

	// Editors and cron start Python without the user's variables, so these are kept.
	Home   string
	Shared []string
}

// encode makes paths relative where they move with the environment: a project around it, and a gpuenv inside it.
func (a Attachment) encode() (string, error) {
	project, program := a.Project, a.Program
	if paths.Inside(project, a.Prefix) {
		project, _ = filepath.Rel(a.Prefix, project)
	}
	if paths.Inside(a.Prefix, program) {
		program, _ = filepath.Rel(a.Prefix, program)
	}
	text := "# Written by `gpuenv attach`. `gpuenv restore` removes it.\n"
	for _, field := range [][2]string{
		{"project", project}, {"env", a.Env}, {"program", program},
		{"home", a.Home}, {"shared", strings.Join(a.Shared, ":")},
	} {
		if strings.Contains(field[1], "\n") {
			return "", fmt.Errorf("the path %q has a line break", field[1])
		}
		text += field[0] + "=" + field[1] + "\n"
	}
	return text, nil
}

func decode(prefix, text string) (Attachment, error) {
	fields := map[string]string{}
	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, "=")
		fields[key] = value
	}
	isWhole := fields["project"] != "" && fields["program"] != "" && filepath.IsAbs(fields["home"])
	if !isWhole || manifest.CheckEnvName(fields["env"]) != nil {
		return Attachment{}, errors.New("it is damaged")
	}
	absolute := func(name string) string {
		if filepath.IsAbs(name) {
			return filepath.Clean(name)
		}
		return filepath.Join(prefix, name)
	}
	return Attachment{
		Prefix: prefix, Project: absolute(fields["project"]), Env: fields["env"], Program: absolute(fields["program"]),
		Home: fields["home"], Shared: filepath.SplitList(fields["shared"]),
	}, nil
}

// ReadFolder reads the attachment of the package that Python has imported from folder.
func ReadFolder(folder string) (Attachment, error) {
	text, err := tomlsafe.ReadFile(os.DirFS(folder), recordName)
	if err != nil {
		return Attachment{}, err
	}
	a, err := decode(filepath.Join(paths.Real(folder), "../../../.."), string(text))
	if err != nil {
		return a, fmt.Errorf("%s: %w", filepath.Join(folder, recordName), err)
	}
	return a, nil
}

// Read reads the attachment of the environment at prefix. One that Python would not act on counts as none.
func Read(prefix string) (a Attachment, attached bool, err error) {
	pth, _ := entryFiles()
	entries, _ := fs.Glob(os.DirFS(prefix), path.Join(sitePattern, pth.name))
	if len(entries) == 0 {
		return a, false, nil
	}
	a, err = ReadFolder(filepath.Join(prefix, path.Dir(entries[0]), packageName))
	return a, true, err
}

// Site picks an environment's own site-packages among its sites, and gives it as a path below prefix.
func Site(prefix string, sites []string) (string, bool) {
	for _, site := range sites {
		below, _ := filepath.Rel(prefix, paths.Real(site))
		if matches, _ := path.Match(sitePattern, below); matches {
			return below, true
		}
	}
	return "", false
}

// Write puts the attachment and the Python files of code in a Site. It touches only those that differ.
func Write(a Attachment, site string, python version.Version, code fs.FS) (changed bool, err error) {
	record, err := a.encode()
	if err != nil {
		return false, err
	}
	root, err := os.OpenRoot(a.Prefix)
	if err != nil {
		return false, err
	}
	defer root.Close()
	folder := path.Join(site, packageName)
	if info, err := root.Lstat(folder); err == nil && !info.IsDir() {
		if err := root.Remove(folder); err != nil {
			return false, err
		}
	}
	defer owner.GiveBack(filepath.Join(a.Prefix, folder), a.Prefix)
	if err := root.MkdirAll(folder, 0o777); err != nil {
		return false, err
	}
	files := []file{{path.Join(packageName, recordName), record}}
	modules, _ := fs.Glob(code, "*.py")
	for _, name := range modules {
		text, _ := fs.ReadFile(code, name) // it is embedded
		files = append(files, file{path.Join(packageName, name), string(text)})
	}
	for _, f := range slices.Concat(files, entryFilesFor(python)) {
		name := path.Join(site, f.name)
		if hasContent(root, name, f.text) {
			continue
		}
		// Python compares a source's time in whole seconds, so the old bytecode could pass for the new file's.
		if path.Ext(name) == ".py" {
			_ = root.RemoveAll(path.Join(folder, "__pycache__"))
		}
		if err := atomicfile.WriteIn(root, name, []byte(f.text)); err != nil {
			return changed, err
		}
		changed = true
	}
	// A virtualenv that was made again in place keeps the folder of its earlier Python, where Read would look too.
	isElsewhere := func(name string) bool {
		return paths.Real(filepath.Join(a.Prefix, path.Dir(name))) != filepath.Join(a.Prefix, site)
	}
	for _, name := range Traces(a.Prefix) {
		if isElsewhere(name) {
			_ = root.RemoveAll(name) // it refuses one behind a link that leaves the environment
		}
	}
	return changed, nil
}

// Reaches reports whether a Python with these folders of packages runs the start-up files of the environment at prefix.
func Reaches(prefix string, sites []string) bool {
	pth, _ := entryFiles()
	site, hasSite := Site(paths.Real(prefix), sites)
	return hasSite && paths.Exists(filepath.Join(prefix, site, pth.name))
}

func hasContent(root *os.Root, name, text string) bool {
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(text)) {
		return false
	}
	now, _ := root.ReadFile(name)
	return string(now) == text
}

// Traces lists the files that Write has put below prefix, in the order in which to remove them.
// It also finds those that a killed Write or Remove has left.
func Traces(prefix string) []string {
	var found []string
	pth, start := entryFiles()
	for _, f := range []file{start, pth, {name: packageName}} {
		names, _ := fs.Glob(os.DirFS(prefix), path.Join(sitePattern, f.name))
		found = append(found, names...)
	}
	return found
}

// Remove deletes the Traces.
func Remove(prefix string) error {
	root, err := os.OpenRoot(prefix)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range Traces(prefix) {
		if err := root.RemoveAll(name); err != nil {
			return err
		}
		if err := atomicfile.Sync(root, path.Dir(name)); err != nil {
			return err
		}
	}
	return nil
}
