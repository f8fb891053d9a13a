package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/testdata/standin"
)

// editStack changes the project's lock, so that a stand-in can take the place of a package of the built-in tables.
func (w *world) editStack(edit func(*lockfile.Stack)) {
	w.run("gpuenv", "lock")
	lock, err := lockfile.Parse([]byte(w.read("gpuenv.lock")))
	w.check(err)
	edit(&lock.Stacks[0])
	w.write("gpuenv.lock", string(lock.Encode()))
}

// inChannel publishes a package, with a licence, in the folder ../channel.
func (w *world) inChannel(file string, tree standin.Tree) artifact.Artifact {
	tree["info/licenses/COPYING"] = standin.Text("the licence of " + file)
	data := tree.Pack(w.t, ".tar")
	w.write("../channel/"+file, string(data))
	return artifact.Artifact{Kind: artifact.KindConda, Archive: artifact.Archive{Path: file, Digest: artifact.Sum(data), Size: artifact.Size(len(data))}}
}

// onlyOnPath leaves gpuenv and those of the machine's programs on PATH, in the folder ../tools.
func (w *world) onlyOnPath(programs ...string) {
	tree := standin.Tree{}
	for _, name := range programs {
		tree[name] = standin.File{Link: w.command(name).Path}
	}
	tree.Write(w.t, w.path("../tools"))
	w.setenv("PATH", binDir+":"+w.path("../tools"))
}

// hostCompilers puts files on PATH that are named like those programs of GCC. The first gives gcc and g++ their major.
func (w *world) hostCompilers(major string, others ...string) {
	tree := standin.Tree{"gcc": {Link: "gcc-" + major}, "g++": {Link: "gcc-" + major}}
	for _, name := range append(others, "gcc-"+major) {
		tree[name] = standin.File{Data: []byte("not a program"), Executable: true}
	}
	tree.Write(w.t, w.path("../tools"))
}

// withLockedGCC is a project with nvcc 12.4 and a stand-in for its GCC, on a host with no compiler.
func withLockedGCC(t *testing.T, more string) *clinic {
	t.Parallel()
	c := newClinic(t)
	c.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\nnvcc = \"*\"\n"+more)
	c.lockStandInGCC()
	c.setenv("GPUENV_CONDA", c.serve("../channel"))
	return c
}

func (c *clinic) lockStandInGCC() {
	compiler := standin.File{Data: []byte("#!/bin/sh\necho locked GCC \"$@\"\n"), Executable: true}
	c.editStack(func(stack *lockfile.Stack) {
		stack.GCC.Packages = []artifact.Artifact{
			c.inChannel("linux-64/gxx_impl_linux-64-11.4.0-0.tar.bz2", standin.Tree{
				"bin/x86_64-conda-linux-gnu-g++": compiler, "bin/x86_64-conda-linux-gnu-gcc": compiler,
				"lib/gcc/x86_64-conda-linux-gnu/11.4.0/specs":    standin.Text("-rpath /the/packagers/folder"),
				"lib/gcc/x86_64-conda-linux-gnu/11.4.0/libgcc.a": standin.Text(strings.Repeat("large", 1<<20)),
			}),
			c.inChannel("noarch/sysroot_linux-64-2.28-0.tar.bz2", standin.Tree{"x86_64-conda-linux-gnu/sysroot/usr/include/math.h": standin.Text("old")}),
		}
	})
}

func (c *clinic) glibcHeaders(minor string) {
	c.write(c.system("usr/include/features.h"), "#define\t__GLIBC_MINOR__\t"+minor+"\n")
}

const usesLockedGCC = `^CUDAHOSTCXX=.*/views/\w+/wrappers/g\+\+$`

func TestLockedGCCIsFetchedOnlyWhereNeeded(t *testing.T) {
	for name, test := range map[string]struct {
		furnish   func(*clinic)
		manifest  string
		isFetched bool
		says      string
	}{
		"suitable":      {furnish: func(c *clinic) { c.hostCompilers("13"); c.glibcHeaders("40") }, says: `!GCC|gcc \d+\.\d+\.\d+$`},
		"an older too":  {furnish: func(c *clinic) { c.hostCompilers("14", "g++-12") }, says: `so it is given .*g\+\+-12`},
		"named":         {furnish: func(c *clinic) { c.hostCompilers("14"); c.setenv("CUDAHOSTCXX", "g++") }, says: `warning: .*GCC 14.*unset CUDAHOSTCXX`},
		"absent":        {furnish: func(*clinic) {}, isFetched: true, says: `PATH does not have both, so .* locked gcc 11.4.0`},
		"too new":       {furnish: func(c *clinic) { c.hostCompilers("14") }, isFetched: true, says: `none after GCC 13, so .* locked gcc`},
		"glibc too new": {furnish: func(c *clinic) { c.hostCompilers("14", "g++-12"); c.glibcHeaders("41") }, isFetched: true, says: `glibc 2.41 .* sinpi`},
		"forced":        {furnish: func(c *clinic) { c.hostCompilers("13"); c.setenv("CUDAHOSTCXX", "g++") }, manifest: `gcc = "11"`, isFetched: true, says: `!warning`},
	} {
		t.Run(name, func(t *testing.T) {
			c := withLockedGCC(t, test.manifest)
			c.onlyOnPath("env")
			test.furnish(c)
			if planned := strings.Contains(c.run("gpuenv", "sync", "--dry-run"), "gxx_impl"); planned != test.isFetched {
				t.Errorf("the dry run would fetch it: %t", planned)
			}
			c.match(c.exits(0, "gpuenv", "sync").stderr, test.says)
			if got := c.requests.archives.Load(); got != either(test.isFetched, int64(2), 0) {
				t.Errorf("%d packages were fetched", got)
			}
			c.match(c.run("gpuenv", "run", "env"), either(test.isFetched, "", "!")+usesLockedGCC)
			if test.isFetched {
				c.match(c.run("gpuenv", "run", "c++", "k.cpp"), `^locked GCC .*host.specs k.cpp$`)
				c.healthy(c.diagnose())
			}
		})
	}
}

func TestAWarmStartNoticesThatTheHostsCompilerChanged(t *testing.T) {
	c := withLockedGCC(t, "")
	c.onlyOnPath("env")
	c.hostCompilers("13")
	c.glibcHeaders("36")
	c.setenv("CC", "clang")
	c.match(c.run("gpuenv", "run", "env"), "!"+usesLockedGCC)
	c.glibcHeaders("41")
	c.match(c.run("gpuenv", "run", "env"), usesLockedGCC, `^CC=clang$`, `^CXX=.*/wrappers/g\+\+$`)
	c.match(c.run("gpuenv", "export", "dotenv"), `^CUDAHOSTCXX=.*/wrappers/g\+\+`)
	c.glibcHeaders("36")
	c.match(c.run("gpuenv", "run", "env"), "!"+usesLockedGCC)
}

func TestOnlyAForcedGCCThatCannotBeFetchedStopsAProject(t *testing.T) {
	c := withLockedGCC(t, "")
	c.onlyOnPath("env")
	c.hostCompilers("14")
	channel := c.getenv("GPUENV_CONDA")

	// Beside an index of the user's, conda-forge is not asked. A request to it would fail the test.
	c.unsetenv("GPUENV_CONDA")
	c.match(c.exits(0, "gpuenv", "run", "probe", "libcudart.so.12").stderr, `warning: .*GCC 14.*name a conda channel in GPUENV_CONDA`)
	c.match(c.exits(0, "gpuenv", "mirror", "../mirror").stderr, `the mirror lacks the locked GCC`)

	c.setenv("GPUENV_CONDA", c.serve("../empty"))
	c.match(c.exits(0, "gpuenv", "run", "probe", "libcudart.so.12").stderr, `warning: going on without gcc 11.4.0: `, `run .gpuenv sync. to fetch`)
	asked := c.requests.all.Load()
	if c.run("gpuenv", "run", "env"); c.requests.all.Load() != asked {
		t.Error("every start asks the channel again")
	}
	c.finds(c.diagnose(), "build-toolchain", "error", "tools/gcc", `fetch the locked gcc 11.4.0`)
	c.match(c.exits(0, "gpuenv", "mirror", "../mirror").stderr, `warning: the mirror lacks the locked GCC`)

	c.write("gpuenv.toml", c.read("gpuenv.toml")+"gcc = \"11\"\n")
	c.lockStandInGCC()
	c.exits(3, "gpuenv", "run", "env")
	c.exits(3, "gpuenv", "mirror", "../mirror")
	c.setenv("GPUENV_CONDA", channel)
	c.match(c.run("gpuenv", "run", "env"), usesLockedGCC)
}

func TestStoreAndMirrorLookAfterTheLockedGCC(t *testing.T) {
	c := withLockedGCC(t, "")
	c.onlyOnPath("env")
	c.run("gpuenv", "mirror", "../mirror")
	c.unsetenv("GPUENV_CONDA")
	c.setenv("GPUENV_MIRROR", c.path("../mirror"))
	c.run("gpuenv", "sync", "--offline")

	view, err := filepath.EvalSymlinks(c.path(".gpuenv/default+gcc"))
	c.check(err)
	c.match(snapshot(t, view), `^licenses/gxx_impl_linux-64-11.4.0/COPYING `, `/libgcc\.a `, `!/specs `, `!^info`)
	header := view + "/x86_64-conda-linux-gnu/sysroot/usr/include/math.h"
	c.check(os.Chmod(header, 0o644))
	c.check(os.WriteFile(header, []byte("new"), 0o644))
	c.exits(1, "gpuenv", "store", "verify")
	c.run("gpuenv", "store", "verify", "--repair")

	// Another host of the same home has no need of it, and must not take it away.
	c.hostCompilers("13")
	c.run("gpuenv", "sync")
	c.run("gpuenv", "store", "gc")
	c.match(c.read(header), `^old$`)

	c.run("gpuenv", "remove", "nvcc")
	c.run("gpuenv", "sync")
	c.match(c.run("gpuenv", "store", "gc", "--json"), `gxx_impl`)
	if _, err := os.Lstat(c.path(".gpuenv/default+gcc")); err == nil {
		t.Error("the link outlived the compiler")
	}
}

func TestPromiseAReleaseLeavesTheLockedGCCAlone(t *testing.T) {
	eachRelease(t, func(t *testing.T, release pastRelease) {
		c := newClinic(t)
		c.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\nnvcc = \"*\"\n")
		c.run(release.binary, "lock")
		c.run("gpuenv", "lock", "--check")
		c.lockStandInGCC()
		c.setenv("GPUENV_CONDA", c.path("../channel"))
		c.onlyOnPath()
		c.run("gpuenv", "sync", "--locked")
		c.run(release.binary, "sync", "--locked")
		c.run(release.binary, "store", "gc")
		c.check(os.RemoveAll(c.path("../channel")))
		c.match(c.run("gpuenv", "run", "g++"), `^locked GCC`)
	})
}

func TestAnImageHoldsOnlyAForcedGCC(t *testing.T) {
	c := withLockedGCC(t, "")
	needTools(t, "skopeo", "umoci")
	c.match(c.exits(0, "gpuenv", "export", "oci", "-o", "image").stderr, "`gpuenv add gcc`")
	c.match(strings.Join(c.inspect("oci:image:latest").Env, "\n"), `!gpuenv-gcc`)

	c.write("gpuenv.toml", c.read("gpuenv.toml")+"gcc = \"11\"\n")
	c.lockStandInGCC()
	c.run("gpuenv", "export", "oci", "-o", "image")
	c.match(strings.Join(c.inspect("oci:image:latest").Env, "\n"), `^PATH=/opt/gpuenv-gcc/wrappers:/opt/gpuenv/bin:`, `^CXX=/opt/gpuenv-gcc/`)
	c.run("umoci", "unpack", "--rootless", "--image", "image:latest", "bundle")
	c.match(c.run(c.path("bundle/rootfs/opt/gpuenv-gcc/wrappers/g++")), `^locked GCC`)
	c.read("bundle/rootfs/opt/gpuenv-gcc/licenses/sysroot_linux-64-2.28/COPYING")
}

// serveRealChannel serves GPUENV_TEST_CONDA on loopback, and skips unless it has all that the lock names for some hosts.
func (w *world) serveRealChannel() {
	w.run("gpuenv", "lock")
	lock, err := lockfile.Parse([]byte(w.read("gpuenv.lock")))
	w.check(err)
	channel, _ := filepath.Abs(os.Getenv("GPUENV_TEST_CONDA"))
	for _, c := range lock.Stacks[0].PerHost() {
		if _, err := os.Stat(filepath.Join(channel, c.Packages[0].Path)); err != nil {
			w.t.Skipf("GPUENV_TEST_CONDA has no %s", c.Packages[0].Path)
		}
	}
	w.setenv("GPUENV_CONDA", w.serve(channel))
}

// The shared pointer makes libstdc++ look for a header that only the host has, and the wait has a newer symbol from GCC 12.
const hostCompilerProgram = `#include <condition_variable>
#include <cuda_runtime.h>
#include <iostream>
#include <memory>
#include <thread>
#include <zlib.h>
__global__ void kernel(float *x) { *x = sinpif(*x); }
int main() {
	auto runtime = std::make_shared<int>(0);
	std::mutex mutex;
	std::condition_variable done;
	std::unique_lock<std::mutex> lock(mutex);
	std::thread asker([&] { std::lock_guard<std::mutex> held(mutex); cudaRuntimeGetVersion(runtime.get()); done.notify_one(); });
	done.wait(lock, [&] { return *runtime != 0; });
	asker.join();
	std::cout << "cudart " << *runtime << " gcc " << __GNUC__ << " glibc 2." << __GLIBC_MINOR__ << " zlib " << zlibVersion() << std::endl;
}
`

const hostCompilerProject = `cmake_minimum_required(VERSION 3.21)
project(demo CXX)
set(CMAKE_CUDA_ARCHITECTURES 80)
enable_language(CUDA)
find_package(ZLIB REQUIRED)
add_executable(k k.cu)
target_link_libraries(k ZLIB::ZLIB)
`

func TestRealNVCCBuildsWithTheLockedGCC(t *testing.T) {
	needTools(t, "g++", "cmake", "make", "readelf")
	if _, err := os.Stat("/usr/include/zlib.h"); err != nil {
		t.Skip("the host has no zlib.h")
	}
	w := worldOnRealIndex(t, "cuda_nvcc-*-12.4*")
	w.unsetenv("GPUENV_SYSROOT") // the host's own glibc and libstdc++ count
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\nnvcc = \"*\"\n")
	w.write("k.cu", hostCompilerProgram)
	w.write("CMakeLists.txt", hostCompilerProject)
	w.serveRealChannel()
	const compile = "gpuenv run -- nvcc k.cu -lz -o k"

	t.Run("no g++", func(t *testing.T) {
		w := w.forSubtest(t)
		w.onlyOnPath("sh", "env", "cmake", "make", "readelf", "uname")
		control := w.exits(1, "sh", "-c", "env -u GPUENV_CONDA "+compile)
		w.match(control.stderr, `gcc: No such file`)
		w.run("sh", "-ec", compile+"; gpuenv run cmake -B build; gpuenv run cmake --build build")
		w.wantBuiltByLockedGCC("11", "./k", "build/k")
	})
	t.Run("glibc 2.41", func(t *testing.T) {
		w := w.forSubtest(t)
		headers, _ := filepath.Abs(os.Getenv("GPUENV_TEST_GLIBC"))
		if _, err := os.Stat(headers + "/math.h"); err != nil {
			t.Skip("GPUENV_TEST_GLIBC has no headers")
		}
		needTools(t, "unshare", "mount")
		w.run("sh", "-ec", `cp -r /usr/include ../include; cp -r "$0/." ../include; rm -f k`, headers)
		onDebian13 := func(code string) result {
			return w.finish(w.command("unshare", "--map-root-user", "--mount", "sh", "-ec", "mount --bind ../include /usr/include; "+code))
		}
		if got := onDebian13("true"); got.status != 0 {
			t.Skipf("this host denies namespaces: %s", got.stderr)
		}
		w.match(onDebian13("CUDAHOSTCXX=g++ "+compile).stderr, `exception specification is incompatible with that of previous function "cospi"`)
		w.match(onDebian13(compile).stderr, `glibc 2.41 clash`, `!error`)
		w.wantBuiltByLockedGCC("11", "./k")
	})
	t.Run("newer than the host's libstdc++", func(t *testing.T) {
		w := w.forSubtest(t)
		w.run("gpuenv", "add", "gcc@13")
		w.serveRealChannel()
		w.run("sh", "-ec", compile+"; gpuenv store gc")
		w.wantBuiltByLockedGCC("13", "./k")
	})
}

// forSubtest is the same machine, with variables of its own.
func (w *world) forSubtest(t *testing.T) *world {
	return &world{t: t, root: w.root, dir: w.dir, env: w.env}
}

// wantBuiltByLockedGCC runs programs with no activation.
func (w *world) wantBuiltByLockedGCC(major string, programs ...string) {
	w.t.Helper()
	inProject := regexp.QuoteMeta(w.path(".gpuenv/")) + `[^:\]]*`
	for _, program := range programs {
		w.match(w.run(program), `^cudart 12040 gcc `+major+` glibc 2.28 zlib 1\.`)
		w.match(w.run("readelf", "-d", program), `NEEDED.*libstdc\+\+`, `\(RPATH\) .*\[(`+inProject+`:?)+\]`)
	}
}
