package pyenv

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"gpuenv/activate/internal/recorder"
	"gpuenv/resolver/pypi"
)

// Distribution is an installed Python package.
type Distribution struct {
	Name     string                  // normalised: "nvidia-cudnn-cu12"
	Version  string                  // as written, with any local part: "2.2.1+cu118"
	Requires []string                // its Requires-Dist lines
	Site     string                  // the folder that it is installed in
	Info     string                  // its .dist-info or .egg-info
	prefix   string                  // the folder that its files must lie in
	binaries func() ([]Claim, error) // nil, or reads them once
}

func (d Distribution) String() string { return d.Name + " " + d.Version }

const maxMetadata = 4 << 20

// Distributions lists what is installed, site by site. Of two with one name, Python imports the first.
// The error names the sites that could not be listed; the others' distributions are returned with it.
func (e *Env) Distributions() ([]Distribution, error) {
	var all []Distribution
	var failures []error
	for _, site := range e.Sites {
		distributions, err := e.distributionsIn(site)
		all, failures = append(all, distributions...), append(failures, err)
	}
	return all, errors.Join(failures...)
}

// siteState identifies the present content of a site. It changes with every package that is installed or removed,
// since the installer then adds or removes a metadata folder.
type siteState struct {
	prefix, site, fingerprint, folders string
}

// sitesRead caches the distributions of each siteState, since one command asks for them many times.
var sitesRead sync.Map

func (e *Env) distributionsIn(site string) ([]Distribution, error) {
	state := siteState{prefix: e.Prefix, site: site, fingerprint: recorder.Fingerprint(site)}
	entries, err := os.ReadDir(site)
	var folders []string
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); (ext == ".dist-info" || ext == ".egg-info") && entry.Name()[0] != '~' {
			folders = append(folders, entry.Name())
		}
	}
	state.folders = strings.Join(folders, "/")
	if known, ok := sitesRead.Load(state); ok {
		return known.([]Distribution), err
	}
	all := make([]Distribution, len(folders))
	inParallel(len(all), func(i int) {
		all[i] = e.distribution(site, folders[i])
		all[i].binaries = sync.OnceValues(all[i].readRecordedBinaries)
	})
	sitesRead.Store(state, all)
	return all, err
}

// inParallel calls do for each index. An environment has hundreds of small files to read, often over NFS.
func inParallel(count int, do func(i int)) {
	const workers = 4
	var running sync.WaitGroup
	for first := range min(workers, count) {
		running.Go(func() {
			for i := first; i < count; i += workers {
				do(i)
			}
		})
	}
	running.Wait()
}

// distribution reads one metadata folder. Where the metadata is missing, the folder's name gives the name and version.
func (e *Env) distribution(site, folder string) Distribution {
	d := Distribution{Site: site, Info: filepath.Join(site, folder), prefix: site}
	if e.Holds(site) {
		d.prefix = e.Prefix
	}
	for _, path := range []string{filepath.Join(d.Info, "METADATA"), filepath.Join(d.Info, "PKG-INFO"), d.Info} {
		if file, err := openRegular(path); err == nil {
			d.readMetadata(file)
			file.Close()
			break
		}
	}
	name, rest, _ := strings.Cut(strings.TrimSuffix(folder, filepath.Ext(folder)), "-")
	release, _, _ := strings.Cut(rest, "-")
	d.Name, d.Version = pypi.Normalize(cmp.Or(d.Name, name)), cmp.Or(d.Version, release)
	return d
}

func (d *Distribution) readMetadata(file io.Reader) {
	lines := bufio.NewScanner(io.LimitReader(file, maxMetadata))
	lines.Buffer(nil, maxMetadata)
	for lines.Scan() && lines.Text() != "" {
		key, value, _ := strings.Cut(lines.Text(), ":")
		switch value = strings.TrimSpace(value); strings.ToLower(key) {
		case "name":
			d.Name = value
		case "version":
			d.Version = value
		case "requires-dist":
			d.Requires = append(d.Requires, value)
		}
	}
}
