package pyenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/activate/internal/recorder"
	"gpuenv/testdata/standin"
)

// installerCase is a home with a project in it. In its texts, ~ is the home and ID what Poetry calls the project.
type installerCase struct {
	name      string
	project   string            // "project" unless told
	files     map[string]string // besides the project's pyproject.toml
	venvs     []string
	variables []string
	want      string // relative to the home; "" where no environment of the case is taken
}

const (
	plainProject = "[project]\nname = \"My_App\"\nversion = \"1\"\n"
	cached       = ".cache/pypoetry/virtualenvs/"
	chosen39     = "[ID]\nminor = \"3.9\"\npatch = \"3.9.1\"\n"
)

// In these cases the python on PATH is 3.11.
var poetryCases = []installerCase{
	{name: "default", venvs: []string{cached + "ID-py3.11", cached + "other-AAAAAAAA-py3.11"}, want: cached + "ID-py3.11"},
	{name: "none yet", venvs: []string{cached + "my-app-AAAAAAAA-py3.11"}},
	{name: "that of PATH", venvs: []string{cached + "ID-py3.9", cached + "ID-py3.11", cached + "ID-py3.13"}, want: cached + "ID-py3.11"},
	{
		name: "env use", files: map[string]string{cached + "envs.toml": chosen39},
		venvs: []string{cached + "ID-py3.9", cached + "ID-py3.11"}, want: cached + "ID-py3.9",
	},
	{name: "active", venvs: []string{cached + "ID-py3.11", "active"}, variables: []string{"VIRTUAL_ENV", "~/active"}, want: "active"},
	{
		name: "env use outranks active", files: map[string]string{cached + "envs.toml": chosen39},
		venvs: []string{cached + "ID-py3.9", "active"}, variables: []string{"VIRTUAL_ENV", "~/active"}, want: cached + "ID-py3.9",
	},
	{
		name: "conda", venvs: []string{cached + "ID-py3.11", "conda"},
		variables: []string{"CONDA_PREFIX", "~/conda", "CONDA_DEFAULT_ENV", "work"}, want: "conda",
	},
	{
		name: "conda's base", venvs: []string{cached + "ID-py3.11", "conda"},
		variables: []string{"CONDA_PREFIX", "~/conda", "CONDA_DEFAULT_ENV", "base"}, want: cached + "ID-py3.11",
	},
	{
		name: ".venv outranks env use", files: map[string]string{cached + "envs.toml": chosen39},
		venvs: []string{cached + "ID-py3.9", "project/.venv"}, want: "project/.venv",
	},
	{
		name: "in-project is false", files: map[string]string{".config/pypoetry/config.toml": "[virtualenvs]\nin-project = false\n"},
		venvs: []string{cached + "ID-py3.11", "project/.venv"}, want: cached + "ID-py3.11",
	},
	{
		name: "in-project came later", venvs: []string{cached + "ID-py3.11"},
		variables: []string{"POETRY_VIRTUALENVS_IN_PROJECT", "1"}, want: cached + "ID-py3.11",
	},
	{name: "create is false", venvs: []string{cached + "ID-py3.11"}, variables: []string{"POETRY_VIRTUALENVS_CREATE", "False"}},
	{
		name: "XDG", files: map[string]string{"settings/pypoetry/config.toml": "virtualenvs.path = \"{cache-dir}/envs\"\n"},
		venvs: []string{"scratch/pypoetry/envs/ID-py3.11"}, want: "scratch/pypoetry/envs/ID-py3.11",
		variables: []string{"XDG_CACHE_HOME", "~/scratch", "XDG_CONFIG_HOME", "~/settings"},
	},
	{
		name: "the project's file outranks the user's",
		files: map[string]string{
			"settings/config.toml": "cache-dir = \"~/user\"\n[virtualenvs]\npath = \"~/user\"\n",
			"project/poetry.toml":  "[virtualenvs]\npath = \"{cache-dir}/ours\"\n",
		},
		venvs: []string{"user/ID-py3.11", "user/ours/ID-py3.11"}, variables: []string{"POETRY_CONFIG_DIR", "~/settings"}, want: "user/ours/ID-py3.11",
	},
	{
		name: "a variable outranks both", files: map[string]string{"project/poetry.toml": "cache-dir = \"~/file\"\n"},
		venvs: []string{"file/virtualenvs/ID-py3.11", "variable/virtualenvs/ID-py3.11"}, want: "variable/virtualenvs/ID-py3.11",
		variables: []string{"POETRY_CACHE_DIR", "~/variable"},
	},
	{name: "relative", venvs: []string{"project/envs/ID-py3.11"}, variables: []string{"POETRY_VIRTUALENVS_PATH", "envs"}, want: "project/envs/ID-py3.11"},
	{
		name: "data-dir", venvs: []string{"poetry/envs/ID-py3.11"}, want: "poetry/envs/ID-py3.11",
		variables: []string{"POETRY_VIRTUALENVS_PATH", "{data-dir}/envs", "POETRY_HOME", "~/poetry"},
	},
}

const workspace = "[tool.uv.workspace]\nmembers = [\"./packages/*\", \"deep/**/end\"]\nexclude = [\"packages/apart\"]\n"

var uvCases = []installerCase{
	{name: "default", venvs: []string{"project/.venv", "active"}, variables: []string{"VIRTUAL_ENV", "~/active"}, want: "project/.venv"},
	{name: "relative", venvs: []string{"project/.venv", "project/env"}, variables: []string{"UV_PROJECT_ENVIRONMENT", "env"}, want: "project/env"},
	{
		name: "absolute", venvs: []string{"far", "active"}, want: "far",
		variables: []string{"UV_PROJECT_ENVIRONMENT", "~/far", "VIRTUAL_ENV", "~/active"},
	},
	{
		name: "not managed", files: map[string]string{"project/pyproject.toml": plainProject + "[tool.uv]\nmanaged = false\n"},
		venvs: []string{"project/.venv", "far"}, variables: []string{"UV_PROJECT_ENVIRONMENT", "~/far"}, want: "project/.venv",
	},
	{
		name: "member", project: "all/packages/one", files: map[string]string{"all/pyproject.toml": workspace},
		venvs: []string{"all/.venv", "all/packages/one/.venv"}, want: "all/.venv",
	},
	{
		name: "deep member", project: "all/deep/a/b/end", files: map[string]string{"all/pyproject.toml": workspace},
		venvs: []string{"all/env", "all/deep/a/b/end/env"}, variables: []string{"UV_PROJECT_ENVIRONMENT", "env"}, want: "all/env",
	},
	{
		name: "excluded", project: "all/packages/apart", files: map[string]string{"all/pyproject.toml": workspace},
		venvs: []string{"all/.venv", "all/packages/apart/.venv"}, want: "all/packages/apart/.venv",
	},
	{
		name: "no member", project: "all/packages/one/two", files: map[string]string{"all/pyproject.toml": workspace},
		venvs: []string{"all/.venv", "all/packages/one/two/.venv"}, want: "all/packages/one/two/.venv",
	},
}

// In these cases no one installer has the answer.
var orderCases = []installerCase{
	{name: "uv's is not made yet", venvs: []string{"project/.venv"}, variables: []string{"UV_PROJECT_ENVIRONMENT", "env"}, want: "project/.venv"},
	{name: "moved on to uv", files: map[string]string{"project/uv.lock": ""}, venvs: []string{cached + "ID-py3.11"}},
	{
		name: "uv's variable in a project of Poetry's", files: map[string]string{"project/poetry.lock": ""},
		venvs: []string{cached + "ID-py3.11", "far"}, variables: []string{"UV_PROJECT_ENVIRONMENT", "~/far"}, want: cached + "ID-py3.11",
	},
	{name: ".venv outranks active", venvs: []string{"project/.venv", "active"}, variables: []string{"VIRTUAL_ENV", "~/active"}, want: "project/.venv"},
	{name: "PATH's Python has none", venvs: []string{cached + "ID-py3.9", cached + "ID-py3.10"}, want: cached + "ID-py3.10"},
	{
		name: "Poetry's own Python", files: map[string]string{"bin/poetry": "#!~/pipx/bin/python3.9 -E\n", "pipx/bin/python3.9": ""},
		venvs: []string{cached + "ID-py3.9", cached + "ID-py3.11"}, want: cached + "ID-py3.9",
		variables: []string{"POETRY_VIRTUALENVS_USE_POETRY_PYTHON", "true"},
	},
	{
		name:  "a clone's envs.toml names a path",
		files: map[string]string{"project/poetry.toml": "virtualenvs.path = \".\"\n", "project/envs.toml": "[ID]\nminor = \"3.11/../../far\"\n"},
		venvs: []string{"project/ID-py3.11", "far"}, want: "project/ID-py3.11",
	},
	{name: "damaged", files: map[string]string{"project/pyproject.toml": "[project"}, venvs: []string{"project/.venv"}, want: "project/.venv"},
}

// home is an installerCase on disk.
type home struct {
	dir, project string
	variables    []string // names and values in turn
	fill         func(string) string
}

func (c installerCase) build(t *testing.T, makeVenv func(dir string)) home {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	h := home{dir: dir, project: filepath.Join(dir, "project"), variables: append(slices.Clone(c.variables), "HOME", "~", "PATH", "~/bin")}
	if c.project != "" {
		h.project = filepath.Join(dir, c.project)
	}
	h.fill = strings.NewReplacer("ID", poetryName("my-app", h.project), "#!~", "#!"+dir).Replace
	standin.Tree{pyprojectName: standin.Text(plainProject)}.Write(t, h.project)
	for name, text := range c.files {
		standin.Tree{name: {Data: []byte(h.fill(text)), Executable: true}}.Write(t, dir)
	}
	for _, venv := range c.venvs {
		makeVenv(filepath.Join(dir, h.fill(venv)))
	}
	return h
}

func (h home) getenv(name string) string { return variables(h.dir, h.variables...)(name) }

// check holds an environment's prefix against the case. The Python on PATH, and any other of the machine's, counts as none.
func (h home) check(t *testing.T, who, prefix, want string) {
	t.Helper()
	got, inHome := strings.CutPrefix(prefix, h.dir+"/")
	if !inHome {
		got = ""
	}
	if got != h.fill(want) {
		t.Errorf("%s takes %q, want %q", who, got, h.fill(want))
	}
}

func TestFindFollowsTheInstallers(t *testing.T) {
	for _, c := range slices.Concat(poetryCases, uvCases, orderCases) {
		t.Run(c.name, func(t *testing.T) {
			h := c.build(t, func(dir string) { standin.Venv(t, dir) })
			standin.Tree{"bin/python3.11": {Executable: true}, "bin/python": {Link: "python3.11"}}.Write(t, h.dir)
			env := Find(h.project, "", h.getenv)
			h.check(t, "Find", env.Prefix, c.want)
			if isCallers := slices.Contains([]string{"", "active", "conda"}, c.want); env.OfProject == isCallers {
				t.Errorf("OfProject is %v", env.OfProject)
			}
			if env.OfProject { // the doctor and `allow` ask from inside the activation
				h.variables = append([]string{"VIRTUAL_ENV", env.Prefix}, h.variables...)
				h.check(t, "Once it is active, Find", Find(h.project, "", h.getenv).Prefix, c.want)
			}
		})
	}
}

// TestInstallersAgree holds the cases themselves against the real programs.
func TestInstallersAgree(t *testing.T) {
	for name, installer := range map[string]struct {
		cases []installerCase
		args  []string
	}{
		"poetry": {poetryCases, []string{"env", "info", "--path"}},
		"uv":     {uvCases, []string{"run", "--offline", "--no-sync", "python", "-c", "import sys; print(sys.prefix)"}},
	} {
		t.Run(name, func(t *testing.T) {
			program, err := exec.LookPath(name)
			python, errPython := exec.Command("python3", "-c", "import sys; print(sys._base_executable, '%d.%d' % sys.version_info[:2])").Output()
			if err != nil || errPython != nil {
				t.Skipf("%s or python3 is not installed", name)
			}
			interpreter, minor, _ := strings.Cut(strings.TrimSpace(string(python)), " ")
			if minor == "3.9" {
				t.Skip("the cases take 3.9 for another Python than that on PATH")
			}
			ofThisPython := strings.NewReplacer("3.11", minor, "3.13", "3.99").Replace
			for _, c := range installer.cases {
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					h := c.build(t, func(dir string) {
						if out, err := exec.Command(interpreter, "-m", "venv", "--without-pip", ofThisPython(dir)).CombinedOutput(); err != nil {
							t.Fatalf("%v: %s", err, out)
						}
					})
					standin.Tree{"bin/python": {Link: interpreter}}.Write(t, h.dir)
					cmd := exec.Command(program, installer.args...)
					for pair := range slices.Chunk(h.variables, 2) {
						cmd.Env = append(cmd.Env, pair[0]+"="+h.getenv(pair[0]))
					}
					cmd.Dir, cmd.Stderr = h.project, t.Output()
					out, _ := cmd.Output() // Poetry fails where it has no environment
					prefix := strings.TrimSpace(string(out))
					if prefix != "" {
						prefix = resolve(h.project, prefix)
					}
					h.check(t, name, prefix, ofThisPython(c.want))
				})
			}
		})
	}
}

// The names are those that Poetry 2.5.3 gives.
func TestPoetryName(t *testing.T) {
	for project, want := range map[string]string{
		"My_App.core":            "my-app-core-5oMss9TX",
		"my app!":                "my_app_-5oMss9TX",
		strings.Repeat("ab", 30): strings.Repeat("ab", 21) + "-5oMss9TX",
	} {
		if got := poetryName(project, "/home/ada/été"); got != want {
			t.Errorf("%s: got %s, want %s", project, got, want)
		}
	}
}

func TestPoetryGoesByTheRealPathAndTheOlderTable(t *testing.T) {
	c := installerCase{
		files: map[string]string{"project/pyproject.toml": "[tool.poetry]\nname = \"my.app\"\n"},
		venvs: []string{cached + "ID-py3.11"},
	}
	h := c.build(t, func(dir string) { standin.Venv(t, dir) })
	standin.Tree{"link": {Link: "project"}}.Write(t, h.dir)
	h.check(t, "Find", Find(h.dir+"/link", "", h.getenv).Prefix, c.venvs[0])
}

func TestAnotherUsersWorkspaceIsPassedOver(t *testing.T) {
	c := installerCase{project: "packages/one", files: map[string]string{pyprojectName: workspace}, venvs: []string{".venv", "packages/one/.venv"}}
	h := c.build(t, func(dir string) { standin.Venv(t, dir) })
	if os.Chown(filepath.Join(h.dir, pyprojectName), 4242, 4242) != nil {
		t.Skip("only root can give a file away")
	}
	h.check(t, "Find", Find(h.project, "", h.getenv).Prefix, "packages/one/.venv")
}

// Whatever changes the answer must change the record. Each case is built up one environment at a time.
func TestRecordNoticesEachEnvironmentThatAppears(t *testing.T) {
	for _, c := range slices.Concat(poetryCases, uvCases, orderCases) {
		t.Run(c.name, func(t *testing.T) {
			var venvs []string
			h := c.build(t, func(dir string) { venvs = append(venvs, dir) })
			standin.Tree{"bin/python3.11": {Executable: true}, "bin/python": {Link: "python3.11"}}.Write(t, h.dir)
			for _, venv := range venvs {
				r := recorder.New(h.getenv)
				before := FindRecorded(r, h.project, "")
				standin.Venv(t, venv)
				if Find(h.project, "", h.getenv).Prefix != before.Prefix && !slices.ContainsFunc(r.Watches(), recorder.Watch.Changed) {
					t.Errorf("%s went unnoticed", venv)
				}
			}
		})
	}
}
