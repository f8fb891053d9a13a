package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

func eachFormat(t *testing.T, test func(w *world, folder string)) {
	locks, _ := filepath.Glob("../formats/*/gpuenv.lock")
	if len(locks) == 0 {
		t.Fatal("there is no stored format")
	}
	for _, lock := range locks {
		t.Run(filepath.Base(filepath.Dir(lock)), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.unsetenv("GPUENV_INDEX")
			w.setenv("GPUENV_OFFLINE", "1")
			folder, err := filepath.Abs(filepath.Dir(lock))
			w.check(err)
			test(w, folder)
		})
	}
}

func TestStoredLocksStillOpen(t *testing.T) {
	eachFormat(t, func(w *world, folder string) {
		w.check(os.CopyFS(w.path("project"), os.DirFS(folder)))
		w.dir = w.path("project")
		w.run("gpuenv", "lock", "--check")
		var then, now any
		w.check(json.Unmarshal([]byte(w.read("list.json")), &then))
		w.check(json.Unmarshal([]byte(w.run("gpuenv", "list", "--json", "--platform", "linux-x86_64")), &now))
		if !holdsAll(now, then) {
			w.t.Errorf("list --json has lost or changed a field:\n%v\nwas\n%v", now, then)
		}
		w.match(w.run("gpuenv", "list", "-e", "arm"), `^cudnn +8\.9\.7\.29 `, `^cudnn +9\.28\.1\.4 `)
		keepsEveryChoice(w)
	})
}

// keepsEveryChoice locks again. A lock with nvcc may gain a host compiler, and nothing else may change.
func keepsEveryChoice(w *world) {
	w.t.Helper()
	w.match(strings.ReplaceAll(w.exits(0, "gpuenv", "lock").stderr, " + gcc ", ""), `!^ [-+~] `)
}

// holdsAll reports whether a JSON value has all that an older one had. It may have more fields.
func holdsAll(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range then {
			if !holdsAll(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, isList := now.([]any)
		for i := 0; isList && i < len(then); i++ {
			isList = len(items) == len(then) && holdsAll(items[i], then[i])
		}
		return isList
	}
	return reflect.DeepEqual(now, then)
}

func TestStoredMachinesStillWork(t *testing.T) {
	eachFormat(t, func(w *world, folder string) {
		root := w.path("machine")
		w.rebuild(root, w.read(filepath.Join(folder, "machine.txt")))
		w.setenv("GPUENV_HOME", filepath.Join(root, "home"))
		w.dir = filepath.Join(root, "project")
		const wheelFile = ".venv/lib/python3.11/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12"

		// The index is gone, so all must come from the store, and gc must know what is in use.
		w.run("gpuenv", "store", "verify")
		w.run("gpuenv", "store", "gc")
		w.match(w.read(wheelFile), "the locked runtime")
		w.match(w.run("gpuenv", "run", "--locked", "sh", "-c", `cat "$GPUENV_VIEW/lib/libcudart.so" `+wheelFile), "^the locked runtime\nthe locked runtime$")
		w.run("gpuenv", "restore")
		w.match(w.read(wheelFile), "the wheel's runtime")
		w.run("gpuenv", "store", "verify")
	})
}

// rebuild makes the files that a machine.txt lists.
func (w *world) rebuild(root, listing string) {
	host, _ := os.Hostname()
	w.check(os.MkdirAll(root, 0o755))
	for line := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		mode, err := strconv.ParseUint(fields[1], 8, 32)
		w.check(err)
		stored, err := strconv.Unquote(fields[3])
		w.check(err)
		path, value := filepath.Join(root, fields[2]), strings.NewReplacer("@ROOT@", root, "@HOST@", host).Replace(stored)
		switch fields[0] {
		case "folder":
			w.check(os.Mkdir(path, fs.FileMode(mode)))
		case "symlink":
			w.check(os.Symlink(value, path))
		case "hardlink":
			w.check(os.Link(filepath.Join(root, value), path))
		default:
			if value != stored {
				value = resealed(value)
			}
			w.check(os.WriteFile(path, []byte(value), fs.FileMode(mode)))
		}
	}
}

// resealed mends the digest of a store's JSON file whose paths were changed.
func resealed(text string) string {
	var file struct{ Content json.RawMessage }
	if json.Unmarshal([]byte(text), &file) != nil || file.Content == nil {
		return text
	}
	return fmt.Sprintf(`{"sha256":"%x","content":%s}`, sha256.Sum256(file.Content), file.Content)
}

func TestReleasedLocksOutliveTheirTables(t *testing.T) {
	t.Parallel()
	open := func(name string) *world {
		w := newWorld(t)
		w.check(os.CopyFS(w.dir, os.DirFS("../formats/1/"+name)))
		w.setenv("GPUENV_INDEX", "")
		w.setenv("GPUENV_OFFLINE", "1")
		return w
	}
	w := open("faulty-cublas")
	w.match(w.exits(0, "gpuenv", "lock", "--check").stderr, `^warning: the lock has cublas 13.1.0.3, with a known fault: .*wrong results`, `!nvtx`)
	w.run("gpuenv", "sync", "--locked", "--dry-run")
	w.write("gpuenv.lock", strings.Replace(w.read("gpuenv.lock"), `version = "9.24.0.43"`, `version = "8.9.7.29"`, 1))
	w.match(w.exits(1, "gpuenv", "lock", "--check").stderr, `torch 2.14.0 .* needs cudnn`)

	w = open("faulty-cublas")
	w.match(w.exits(0, "gpuenv", "lock").stderr, `cublas 13.1.0.3 -> 13.1.1.3`)

	w = open("beside-uv-lock")
	w.run("gpuenv", "lock", "--check")
	w.write("uv.lock", strings.Replace(w.read("uv.lock"), "1.13.1", "1.13.0", 1))
	w.match(w.exits(1, "gpuenv", "lock", "--check").stderr, `new: framework torch ==1.13.0`)
}
