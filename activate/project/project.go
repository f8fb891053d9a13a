// Package project finds a project, reads its files and keeps its lock fresh.
package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/internal/uv"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/tomlsafe"
)

// ErrNone is the cause where no folder upwards has a manifest.
var ErrNone = errors.New("no " + manifest.Name)

// Project is a folder with a manifest.
type Project struct {
	Root     string
	Manifest *manifest.Manifest
	Env      manifest.Env // the environment that Settings names
	Settings Settings

	text   []byte   // of the manifest
	inputs []string // dependency files that were read or looked for, relative to Root

	dependencies map[stackKey]pydeps.Project // what those files came to under this text of the manifest
	// The environment that `add --from` named, in the place of the project's own.
	adoptFrom *pyenv.Env
	adopted   map[stackKey]installation // what was installed for each of the last requests
	differs   bool

	answers *uv.Memo // set once the project is to be solved several times

	awaitsEntries bool // `add` is drafting the manifest, and a compiler must fit what it adds

	doubtedGPUs []string // the names that this command has warned of

	onDisk map[string][]byte // the manifest and the lock, as the step that may write them found them
}

type stackKey struct {
	env      string
	platform artifact.Platform
}

// Find returns the nearest folder upwards that has a manifest. It reads no file.
func Find(s Settings) (string, error) {
	for dir := s.Dir; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, manifest.Name)); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", problem.BadInput("there is %w in %s or above it", ErrNone, s.Dir).
				Hint("`gpuenv lock` starts a project, from its dependency files if it has any")
		}
	}
}

// Open reads the project that holds Settings.Dir.
func Open(s Settings) (*Project, error) {
	p, err := OpenUntrusted(s)
	if err != nil {
		return nil, err
	}
	return p, p.checkOwner()
}

// OpenUntrusted is Open even for another user's manifest, for the commands that give and take permission.
func OpenUntrusted(s Settings) (*Project, error) {
	root, err := Find(s)
	if err != nil {
		return nil, err
	}
	p := &Project{Root: root, Settings: s}
	return p, p.readManifest()
}

func (p *Project) readManifest() error {
	text, err := p.read(manifest.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return problem.BadInput("%s is a link to nothing", p.path(manifest.Name)).Hint("mend or remove the link")
	} else if err != nil {
		return err
	}
	return p.setText(text)
}

func (p *Project) setText(text []byte) (err error) {
	if err := manifest.CheckEnvName(p.Settings.Env); err != nil {
		return problem.BadInput("-e: %w", err).Hint("name one of the environments in %s", manifest.Name)
	}
	if p.Manifest, err = manifest.Parse(text); err != nil {
		return err
	}
	p.text, p.dependencies = text, nil
	p.Env, err = p.Manifest.Env(p.Settings.Env)
	return err
}

func (p *Project) path(name string) string { return filepath.Join(p.Root, filepath.FromSlash(name)) }

func (p *Project) read(name string) ([]byte, error) { return tomlsafe.ReadFile(os.DirFS(p.Root), name) }

var errNoLock = errors.New("there is no " + lockfile.Name)

// ReadLock reads the lock as it is, fresh or not.
func (p *Project) ReadLock() (*lockfile.Lock, error) {
	data, err := p.read(lockfile.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Refused("%w in %s", errNoLock, p.Root).Hint("run `gpuenv lock`, and commit the file")
	} else if err != nil {
		return nil, err
	}
	return lockfile.Parse(data)
}

// Discovery gives the files among which the dependency files were chosen, or nil if the manifest names them.
func (p *Project) Discovery() *pydeps.Choice {
	for _, read := range p.dependencies {
		if read.Choice != nil {
			return read.Choice
		}
	}
	return nil
}

// Inputs lists the files that the lock's freshness depends on, as far as they were read. Some may not exist.
func (p *Project) Inputs() []string {
	var files []string
	for _, name := range slices.Concat([]string{manifest.Name, lockfile.Name}, p.inputs) {
		files = append(files, p.path(name))
	}
	slices.Sort(files)
	return slices.Compact(files)
}
