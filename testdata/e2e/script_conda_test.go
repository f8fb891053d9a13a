package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/testdata/standin"
)

func init() {
	// No stand-in has the digest that the built-in table gives, so the lock is made to expect the stand-in's.
	addCommand("channel DIR LOCK", 2, func(ts *testscript.TestScript, args []string) {
		lock := ts.ReadFile(args[1])
		for _, locked := range lockedCondaPackages(ts, ts.MkAbs(args[1])) {
			data := standin.CondaPackage(ts, locked.File(), specsOfConda(locked)...)
			standin.Tree{locked.Path: standin.File{Data: data}}.Write(ts, ts.MkAbs(args[0]))
			const format = `"%s", size = %d`
			lock = strings.ReplaceAll(lock, fmt.Sprintf(format, locked.Digest, int64(locked.Size)), fmt.Sprintf(format, artifact.Sum(data), len(data)))
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(lock), 0o666))
	})
}

func readLock(t standin.T, path string) *lockfile.Lock {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v", err)
	}
	lock, err := lockfile.Parse(text)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return lock
}

// lockedCondaPackages lists each conda package of a lock's libraries once.
func lockedCondaPackages(t standin.T, path string) []artifact.Artifact {
	var all []artifact.Artifact
	for _, stack := range readLock(t, path).Stacks {
		for _, c := range stack.Components {
			if c.Provider == lockfile.FromConda && !slices.Contains(all, c.Packages[0]) {
				all = append(all, c.Packages[0])
			}
		}
	}
	return all
}

// specsOfConda lists all that the real package supplies, whether it is locked or not.
func specsOfConda(locked artifact.Artifact) (specs []string) {
	var known catalog.Catalog
	known.AddConda()
	for _, name := range known.Names() {
		for _, b := range known.Builds(name) {
			if b.Archive.Path == locked.Path {
				cuda := b.CUDA.String()
				if len(b.Toolkits) > 0 {
					cuda = b.Toolkits[0].String()
				}
				specs = append(specs, fmt.Sprintf("%s=%s@%s", name, b.Version, cuda))
			}
		}
	}
	return specs
}
