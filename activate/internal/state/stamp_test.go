package state

import (
	"os"
	"path/filepath"
	"testing"

	"gpuenv/activate/internal/recorder"
)

type variables map[string]string

func (v variables) get(name string) string { return v[name] }

var key = Key{"project", []string{"node 1"}}

// remember stamps a result for which a file and the named variables were read.
func remember(t *testing.T, home Home, env variables, result string, names ...string) {
	t.Helper()
	r := recorder.New(env.get)
	r.WatchContent(filepath.Join(string(home), "gpuenv.toml"))
	for _, name := range names {
		r.Getenv(name)
	}
	if err := Remember(home, key, r, result); err != nil {
		t.Fatal(err)
	}
}

func wantRecall(t *testing.T, home Home, env variables, want string) {
	t.Helper()
	if got, ok := Recall[string](home, key, env.get); got != want || ok != (want != "") {
		t.Errorf("with %v: recalled %q, %v; want %q", env, got, ok, want)
	}
}

func TestStampSeesAnEditOfTheSameSizeAndTime(t *testing.T) {
	home := Home(t.TempDir())
	file := filepath.Join(string(home), "gpuenv.toml")
	write(t, file, "12.4")
	before, _ := os.Stat(file)
	remember(t, home, nil, "result")
	wantRecall(t, home, nil, "result")
	if _, ok := Recall[string](home, Key{"project", []string{"node 2"}}, variables{}.get); ok {
		t.Error("another node's stamp was taken")
	}
	write(t, file, "12.6")
	_ = os.Chtimes(file, before.ModTime(), before.ModTime())
	wantRecall(t, home, nil, "")
}

func TestStampDependsOnTheVariablesThatWereRead(t *testing.T) {
	home := Home(t.TempDir())
	login, batch := variables{"PATH": "/login"}, variables{"PATH": "/batch", "CONDA_PREFIX": "/conda"}
	remember(t, home, login, "login", "PATH")
	wantRecall(t, home, variables{"PATH": "/login", "SLURM_JOB_ID": "7"}, "login")
	wantRecall(t, home, batch, "")

	// Two callers that read different variables both settle.
	remember(t, home, batch, "batch", "PATH", "CONDA_PREFIX")
	remember(t, home, login, "login", "PATH")
	wantRecall(t, home, login, "login")
	wantRecall(t, home, batch, "batch")
	wantRecall(t, home, variables{"PATH": "/batch"}, "")

	// A list that has lost a name finds no stamp, and so no wrong one.
	write(t, filepath.Join(home.folder(), key.folder(), variablesFile), "PATH")
	wantRecall(t, home, variables{"PATH": "/batch"}, "")
}

func TestStampThatIsCutShortIsNotBelieved(t *testing.T) {
	home := Home(t.TempDir())
	write(t, filepath.Join(string(home), "gpuenv.toml"), "12.4")
	remember(t, home, nil, "result")
	file := filepath.Join(home.folder(), key.folder(), key.stampName(nil, nil))
	whole, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for size := range len(whole) {
		write(t, file, string(whole[:size]))
		wantRecall(t, home, nil, "")
	}
}

func TestResultThatJSONWouldAlterIsNotStamped(t *testing.T) {
	if err := Remember(Home(t.TempDir()), key, recorder.New(os.Getenv), "/caf\xe9"); err == nil {
		t.Error("a path in Latin-1 was stamped")
	}
}
