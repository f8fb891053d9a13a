// Hostpackages writes the tables of conda-forge's compilers and forward-compatibility drivers into a folder.
// It reaches conda-forge only through micromamba, and keeps no address.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
)

const (
	header = "# Generated from conda-forge by `make host-packages`. Do not edit.\n"
	// glibc is the oldest that CUDA 13 runs on, so what is built runs wherever the libraries do.
	glibc = "2.28"
	// oldestGCC is the newest that CUDA 11.0 accepts.
	oldestGCC = 9
)

// isNeeded is false for packages that only conda needs, and for the sanitizers.
func isNeeded(name string) bool {
	unneeded := []string{"tzdata", "_openmp_mutex", "_libgcc_mutex", "libgcc-ng", "libstdcxx-ng", "libsanitizer"}
	return !slices.Contains(unneeded, name)
}

type record struct {
	Name, Version, Build, Subdir, Fn, SHA256, License string
	Size                                              int64
	BuildNumber                                       int `json:"build_number"`
}

func (r record) cells() string {
	return fmt.Sprintf("%s/%s\t%d\t%s\t%s", r.Subdir, r.Fn, r.Size, r.SHA256, cmp.Or(r.License, "-"))
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: hostpackages FOLDER")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(folder string) error {
	scratch, err := os.MkdirTemp("", "hostpackages-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	compilers := header + "platform\tgcc\tfile\tsize\tsha256\tlicence\n"
	drivers := header + "# cuda and branches are those of libcuda's ELF note.\n" +
		"platform\tversion\tcuda\tbranches\tfile\tsize\tsha256\tlicence\n"
	for _, platform := range []string{"linux-64", "linux-aarch64"} {
		ofCompilers, err := compilerRows(platform, scratch)
		if err != nil {
			return err
		}
		ofDrivers, err := driverRows(platform, scratch)
		if err != nil {
			return err
		}
		compilers, drivers = compilers+ofCompilers, drivers+ofDrivers
	}
	return cmp.Or(os.WriteFile(filepath.Join(folder, "gcc.tsv"), []byte(compilers), 0o666),
		os.WriteFile(filepath.Join(folder, "compat.tsv"), []byte(drivers), 0o666))
}

// compilerRows gives a row for each package, with the GCC releases that need it.
func compilerRows(platform, scratch string) (string, error) {
	name := "gxx_impl_" + platform
	releases, err := search(platform, name)
	if err != nil {
		return "", err
	}
	newestOf := map[int]string{}
	for _, r := range releases {
		newestOf[version.Leading(r.Version).Major()] = r.Version
	}
	users := map[string][]string{}
	for major := oldestGCC; major <= perhost.LimitsOf(version.New(9999)).GCC; major++ {
		release, isServed := newestOf[major]
		if !isServed {
			continue
		}
		var solved struct{ Actions struct{ Link []record } }
		err := micromamba(&solved, platform, "create", "--dry-run", "--prefix", filepath.Join(scratch, "none"),
			name+"="+release, "sysroot_"+platform+"="+glibc)
		if err != nil {
			return "", err
		}
		for _, r := range solved.Actions.Link {
			if isNeeded(r.Name) {
				users[r.cells()] = append(users[r.cells()], release)
			}
		}
	}
	var rows strings.Builder
	for _, cells := range slices.Sorted(maps.Keys(users)) {
		fmt.Fprintf(&rows, "%s\t%s\t%s\n", platform, strings.Join(users[cells], " "), cells)
	}
	return rows.String(), nil
}

// driverRows installs each release, as only its libcuda tells which kernel modules it runs over.
func driverRows(platform, scratch string) (string, error) {
	releases, err := search(platform, "cuda-compat-impl")
	if err != nil {
		return "", err
	}
	var rows strings.Builder
	for _, r := range releases {
		prefix := filepath.Join(scratch, platform+"-"+r.Version)
		spec := r.Name + "=" + r.Version + "=" + r.Build
		if err := micromamba(new(any), platform, "create", "--yes", "--no-deps", "--prefix", prefix, spec); err != nil {
			return "", err
		}
		libcuda, err := elffile.Read(filepath.Join(prefix, "cuda-compat", "libcuda.so.1"))
		if err != nil {
			return "", err
		}
		if note, _ := libcuda.CompatNote(); len(note.Branches) > 0 {
			fmt.Fprintf(&rows, "%s\t%s\t%s\t%s\t%s\n",
				platform, r.Version, note.CUDA, strings.Trim(fmt.Sprint(note.Branches), "[]"), r.cells())
		}
	}
	return rows.String(), nil
}

// search gives the last build of each of a package's versions, oldest first.
func search(platform, name string) ([]record, error) {
	var found struct{ Result struct{ Pkgs []record } }
	err := micromamba(&found, platform, "search", name)
	all := found.Result.Pkgs
	slices.SortFunc(all, func(a, b record) int {
		return cmp.Or(version.Leading(a.Version).Compare(version.Leading(b.Version)), b.BuildNumber-a.BuildNumber,
			strings.Compare(a.Build, b.Build))
	})
	return slices.CompactFunc(all, func(a, b record) bool { return a.Version == b.Version }), err
}

func micromamba(answer any, platform string, args ...string) error {
	common := []string{"--json", "--override-channels", "--channel", "conda-forge", "--platform", platform}
	cmd := exec.Command("micromamba", append(args, common...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CONDA_OVERRIDE_GLIBC="+glibc), os.Stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, answer)
	}
	if err != nil {
		return fmt.Errorf("micromamba %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
