package e2e

import (
	"os"
	"testing"

	"gpuenv/testdata/standin"
)

const wheelCuDNN = ".venv/lib/python3.11/site-packages/nvidia/cudnn/lib/libcudnn.so.8"

// aboutToRedirect is a project whose virtualenv has another cuDNN than its manifest asks for.
func aboutToRedirect(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t)
	w.write("gpuenv.toml", lockedCuDNN)
	standin.Wheels(t, "cudnn=8.9.2.26@12")[0].Install(t, w.path(".venv"))
	w.check(os.Mkdir(w.getenv("GPUENV_HOME"), 0o777))
	return w
}

func TestStoreOnAnotherFileSystemLoadsEachLibraryOnce(t *testing.T) {
	w := aboutToRedirect(t)
	got := w.succeed(w.asNobody("", `mount -t tmpfs -o mode=777 none "$GPUENV_HOME"`, "sh", "-ec",
		`gpuenv run probe libcudnn.so "$0" libcudnn.so.8.9.7 call:cudnnCnnInferVersionCheck; gpuenv doctor`, wheelCuDNN))
	w.check(checkLocked(w.path("gpuenv.lock"), "default", got))
	w.match(w.run("probe", wheelCuDNN), loadsLocked) // the store went with its mount
}

func TestStoreOnAFullDiskServesASyncedProject(t *testing.T) {
	w := aboutToRedirect(t)
	got := w.succeed(w.asNobody("", `mount -t tmpfs -o size=4m,mode=777 none "$GPUENV_HOME"`, "sh", "-ec",
		`gpuenv sync; cat /dev/zero > "$GPUENV_HOME/filler" || true; PATH=$PATH:/other gpuenv run probe "$0"`, wheelCuDNN))
	w.match(got, loadsLocked)
}

func TestStoreOnNoExecSaysSo(t *testing.T) {
	w := aboutToRedirect(t)
	got := w.succeed(w.asNobody("", `mount -t tmpfs -o noexec,mode=777 none "$GPUENV_HOME"`, "sh", "-c",
		`gpuenv sync 2>&1; echo sync: $?; gpuenv doctor; echo doctor: $?`))
	w.match(got, "^warning: .* mounted noexec.*GPUENV_HOME(.|\n)*^sync: 0(.|\n)*mounted noexec(.|\n)*^doctor: 1")
}

func TestStoreInALowerImageLayerCanBeCollected(t *testing.T) {
	w := aboutToRedirect(t)
	if os.Geteuid() != 0 {
		t.Skip("only root can be sure to mount an overlay")
	}
	w.check(os.Mkdir(w.path("../layers"), 0o777))
	setup := `cd ../layers; mount -t tmpfs none .; cd "$PWD"; mkdir lower upper work; chown 65534 *; layers=$PWD; cd ../project
		mount --bind "$layers/lower" "$GPUENV_HOME"; gpuenv sync -q; umount "$GPUENV_HOME"
		mount -t overlay -o "lowerdir=$layers/lower,upperdir=$layers/upper,workdir=$layers/work,redirect_dir=off" none "$GPUENV_HOME" || exit 77`
	got := w.finish(w.asNobody("", setup, "sh", "-ec", "gpuenv add -q curand; gpuenv sync -q; gpuenv store gc; gpuenv store verify; gpuenv run probe libcudnn.so.8"))
	if got.status == 77 {
		t.Skip("this host has no overlayfs")
	}
	w.match(got.stdout+got.stderr, "^Freed .* 1 view$", "The store is sound", loadsLocked)
}

func TestRootLeavesAUsersStoreTheUsers(t *testing.T) {
	w := aboutToRedirect(t)
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	w.setenv("GPUENV_INDEX", w.serve(defaultIndex))
	w.check(os.Remove(w.getenv("GPUENV_HOME")))
	asRoot := `umask 077; gpuenv run true; gpuenv allow; gpuenv add curand; gpuenv store info; gpuenv shell --shell bash < /dev/null; umask 022
		find "$HOME" .gpuenv .venv/.gpuenv -user root -printf 'of root: %p\n'`
	got := w.succeed(w.asNobody("", asRoot, "sh", "-ec", `gpuenv add nvtx; gpuenv run probe "$0"; gpuenv restore; gpuenv store gc`, wheelCuDNN))
	w.match(got, loadsLocked, "!^of root")
}

func TestPathsNeedNotBeUTF8(t *testing.T) {
	w := aboutToRedirect(t)
	w.setenv("GPUENV_HOME", w.path("../hom\xe9"))
	standin.Wheels(t, "cublas@12.4.1")[0].Install(t, w.path(".venv"))
	w.check(os.Rename(w.dir, w.dir+"\xe9"))
	w.dir += "\xe9"
	installed := snapshot(t, w.path(".venv"))
	w.run("gpuenv", "sync")
	w.match(w.run("gpuenv", "store", "gc"), "Nothing to remove")
	w.run("gpuenv", "store", "verify")
	w.wantCuDNN("8.9.7", "gpuenv", "run")
	if w.run("gpuenv", "restore"); snapshot(t, w.path(".venv")) != installed {
		t.Error("restore did not give the virtualenv back")
	}
}
