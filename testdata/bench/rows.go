package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

func (b *bench) scratch(name string) string { return filepath.Join(b.work, name) }

// project writes and locks a project, and gives gpuenv as run in it.
func (b *bench) project(name, index string) tool {
	manifest := "[libraries]\ncuda = \"12.4\"\n"
	for _, l := range stack {
		manifest += fmt.Sprintf("%s = %q\n", l.name, l.version)
	}
	write(b.scratch(name+"/gpuenv.toml"), manifest)
	gpuenv := tool{dir: b.scratch(name), argv: []string{b.gpuenv}, env: []string{"GPUENV_HOME=" + b.scratch("home"), "GPUENV_INDEX=" + index, "no_proxy=127.0.0.1"}}
	gpuenv.with("lock").run()
	return gpuenv
}

// peers gives pixi, in a locked project, and micromamba, with an explicit list of packages for a lock.
func (b *bench) peers() (pixi, micromamba tool) {
	channel := serve(b.cached("channel"))
	manifest := fmt.Sprintf("[workspace]\nname = \"bench\"\nchannels = [%q]\nplatforms = [\"linux-64\"]\n\n[dependencies]\n", channel)
	for _, l := range stack {
		name, _, _ := strings.Cut(l.conda, "=")
		manifest += name + " = \"*\"\n"
	}
	explicit := "@EXPLICIT\n"
	for _, file := range must(filepath.Glob(b.cached("channel/linux-64/*.conda"))) {
		digest, _ := digestOf(file)
		explicit += channel + "/linux-64/" + filepath.Base(file) + "#sha256:" + digest + "\n"
	}
	write(b.scratch("pixi/pixi.toml"), manifest)
	write(b.scratch("explicit.txt"), explicit)
	env := []string{"no_proxy=127.0.0.1", "HOME=" + b.scratch("user"), "PIXI_CACHE_DIR=" + b.scratch("pixi-cache"), "CONDA_PKGS_DIRS=" + b.scratch("mamba/pkgs"), "MAMBA_ROOT_PREFIX=" + b.scratch("mamba"), "MAMBA_NO_RC=true"}
	pixi = tool{dir: b.scratch("pixi"), env: env, argv: []string{b.pixi}}
	pixi.with("lock").run()
	return pixi, tool{env: env, argv: []string{"micromamba"}}
}

func (b *bench) againstConda(wanted func(rows ...string) bool) {
	preload(b.cached("recompressed"))
	gpuenv := b.project("zstd", serve(b.cached("recompressed")))
	pixi, micromamba := b.peers()
	sync, install := gpuenv.with("sync", "--locked"), pixi.with("install", "--locked")
	create := micromamba.with("create", "-y", "-q", "--override-channels", "-c", serve(b.cached("channel")), "-f", b.scratch("explicit.txt"), "-n")
	rounds := 1
	if wanted("zstd") {
		rounds = 3
	}
	cold := medians(rounds,
		func(int) sample { return sync.cold("gpuenv", b.scratch("home"), b.scratch("zstd/.gpuenv")) },
		func(int) sample { return create.with("first").cold("micromamba", b.scratch("mamba")) },
		func(int) sample { return install.cold("pixi", b.scratch("pixi-cache"), b.scratch("pixi/.pixi")) })
	command("sync").run()

	if wanted("warm") {
		command("python3", "-m", "venv", "--without-pip", b.scratch("zstd/.venv")).run()
		repeat := func(t tool) func(int) sample { return func(int) sample { return t.with("/bin/true").run() } }
		warm := medians(101, repeat(gpuenv.with("run", "--")), repeat(pixi.with("run")), repeat(micromamba.with("run", "-n", "first")),
			func(int) sample { return gpuenv.with("--version").run() })
		b.compare("warm run", warm[0], "pixi", warm[1], 1.0/8)
		b.compare("", warm[0], "micromamba", warm[2], 0)
		b.compare("  start-up alone (--version)", warm[3], "pixi", warm[1], 0)
	}
	if wanted("second") {
		b.secondProject(sync, install, create)
	}
	if wanted("zstd") {
		b.compare("cold sync, recompressed", cold[0], "micromamba", cold[1], 0.7)
		b.compare("", cold[0], "pixi", cold[2], 0)
		b.bound("  memory", cold[0].memory, 400e6)
	}
	for _, name := range []string{"home", "mamba", "pixi-cache", "pixi", "clones"} {
		check(os.RemoveAll(b.scratch(name)))
	}
}

func (b *bench) secondProject(sync, install, create tool) {
	const rounds = 11
	clone := func(t tool, round int, name string) sample {
		dir := b.scratch(fmt.Sprintf("clones/%s/%d", name, round))
		for _, file := range []string{name + ".toml", name + ".lock"} {
			write(filepath.Join(dir, file), string(must(os.ReadFile(filepath.Join(t.dir, file)))))
		}
		return t.in(dir).run()
	}
	// Without a virtualenv of its own, a project has gpuenv inspect whichever Python is on PATH.
	for round := range rounds {
		command("python3", "-m", "venv", "--without-pip", b.scratch(fmt.Sprintf("clones/gpuenv/%d/.venv", round))).run()
	}
	before := diskUse(b.scratch("home"), b.scratch("clones/gpuenv"))
	second := medians(rounds,
		func(round int) sample { return clone(sync, round, "gpuenv") },
		func(round int) sample { return clone(sync, rounds+round, "gpuenv") },
		func(round int) sample { return clone(install, round, "pixi") },
		func(round int) sample { return create.with(fmt.Sprint("clone", round)).run() })
	b.compare("second project", second[0], "pixi", second[2], 1)
	b.compare("", second[0], "micromamba", second[3], 0)
	b.compare("  with no virtualenv", second[1], "pixi", second[2], 1)
	b.bound("  disk", (diskUse(b.scratch("home"), b.scratch("clones/gpuenv"))-before)/(2*rounds), 1e6)
}

func (b *bench) againstTar(shape, index string) {
	server, unpacked := serve(index), b.scratch("unpacked")
	tar := command("bash", "-e", "-o", "pipefail", "-c", `mkdir "$0"; for url; do curl -fsS --noproxy 127.0.0.1 "$url" | tar xJ -C "$0"; done`, unpacked)
	for _, l := range stack {
		preload(filepath.Join(index, l.path()))
		tar = tar.with(server + "/" + l.path())
	}
	ours := b.project(shape, server).with("sync", "--locked").cold("gpuenv", b.scratch("home"), unpacked)
	b.compare("cold sync, xz, "+shape, ours, "curl | tar", tar.cold("curl | tar", b.scratch("home")), 0.55)
	b.bound("  memory", ours.memory, 400e6)
}

// preload brings what will be served into the page cache, so that the first tool does not pay for it.
func preload(root string) {
	check(filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := must(os.Open(path))
		defer file.Close()
		_, err = io.Copy(io.Discard, file)
		return err
	}))
}
