package environ

import (
	"maps"
	"strings"
	"testing"
)

// activated is env at a prompt under a view, with more folders for PATH.
func activated(env Env, view string, more ...string) Env {
	return env.With([]Change{
		{"PATH", Prepend, strings.Join(append([]string{view + "/bin"}, more...), ":")},
		{"CUDA_HOME", Set, view},
		{"XLA_FLAGS", Option, "--dir=" + view},
	}).Noted(view)
}

func TestMendedLists(t *testing.T) {
	start := Env{"PATH": "/bin", SeenVariable: ""}
	first := activated(start, "/old", "/a/venv")
	for _, c := range []struct {
		name           string
		env            Env
		restored, want string
	}{
		{"an older view", activated(first, "/new", "/a/venv"), "/old/bin:/a/venv:/bin", "/new/bin:/a/venv:/bin"},
		{"the user's folder stays first", activated(first, "/new", "/a/venv"), "/mine:/old/bin:/a/venv:/bin", "/mine:/new/bin:/a/venv:/bin"},
		{"nothing is missing", first, "/mine:/a/venv:/bin:/old/bin", "/mine:/a/venv:/bin:/old/bin"},
		{"from before the activation", first, "/bin", "/old/bin:/a/venv:/bin"},
		{"from before the virtualenv", first, "/mine:/old/bin:/bin", "/mine:/old/bin:/a/venv:/bin"},
		{"another project", activated(first, "/new", "/b/venv"), "/old/bin:/a/venv:/bin", "/new/bin:/b/venv:/bin"},
		{"another project with the same view", activated(first, "/old", "/b/venv"), "/old/bin:/a/venv:/bin", "/old/bin:/b/venv:/bin"},
		{"its virtualenv, by the user's choice", activated(first, "/old", "/b/venv"), "/a/venv:/old/bin:/b/venv:/bin", "/a/venv:/old/bin:/b/venv:/bin"},
		{"after leaving", first.Undone(), "/mine:/old/bin:/a/venv:/bin", "/mine:/bin"},
		{"the virtualenv alone, after leaving", first.Undone(), "/a/venv:/bin", "/a/venv:/bin"},
	} {
		env := maps.Clone(c.env)
		env["PATH"] = c.restored
		mended := env.Mended()
		if mended["PATH"] != c.want {
			t.Errorf("%s: PATH is %s, want %s", c.name, mended["PATH"], c.want)
		}
		if !maps.Equal(mended.Mended(), mended) {
			t.Errorf("%s: the next prompt changes it again", c.name)
		}
	}
}

func TestMendedValuesAndUndoing(t *testing.T) {
	start := Env{"PATH": "/conda/bin:/bin", "CUDA_HOME": "/usr/local/cuda", SeenVariable: ""}
	env := activated(activated(start, "/old"), "/new")
	env["PATH"], env["CUDA_HOME"], env["XLA_FLAGS"] = "/bin", "/old", "--mine --dir=/old"
	env = env.Mended()
	if env["CUDA_HOME"] != "/new" || env["XLA_FLAGS"] != "--mine --dir=/new" {
		t.Errorf("mended: %q", env)
	}
	if left := env.Undone(); left["PATH"] != "/bin" || left["CUDA_HOME"] != "/usr/local/cuda" || left["XLA_FLAGS"] != "--mine" {
		t.Errorf("undone: %q", left)
	}

	delete(env, "CUDA_HOME")
	if _, isBack := env.Mended()["CUDA_HOME"]; isBack {
		t.Error("a variable that the user had unset came back, though no list was restored")
	}
}
