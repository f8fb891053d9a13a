package manifest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"gpuenv/resolver/problem"
)

const sample = `[python]
from = ["requirements/gpu.txt"]
wheels = "keep"
[frameworks]
torch = "2.2.1+cu118"
numba = false
[libraries]
cudnn = ["9", "8"]
cublas = { version = "*", static = true }
nvidia-cufft-cu11 = "10"
[target]
driver = "535"
gpus = ["A100", "sm_89"]
[[archive]]
url = "https://example.com/TensorRT-10.3.0.26.Linux.x86_64-gnu.cuda-12.5.tar.gz"
sha256 = "1111111111111111111111111111111111111111111111111111111111111111"
[env.legacy.libraries]
cudnn = "8"
cublas = false
`

func TestParse(t *testing.T) {
	m, err := Parse([]byte(sample))
	if err != nil {
		t.Fatal(problem.Explain(err))
	}
	env, legacy := m.Envs[0], m.Envs[1]
	for _, c := range [][2]string{
		{fmt.Sprint(env.Python), "{[requirements/gpu.txt] false [] []  true}"},
		{fmt.Sprint(env.Frameworks), "[{numba * true gpuenv.toml:6} {torch 2.2.1+cu118 false gpuenv.toml:5}]"},
		{fmt.Sprint(env.Libraries), "[{cublas [*] 0 true false gpuenv.toml:9} {cudnn [8 9] 0 false false gpuenv.toml:8} {cufft [10] 11 false false gpuenv.toml:10}]"},
		{fmt.Sprint(env.Target), "{[linux-x86_64] 535 gpuenv.toml:12 [{A100 sm_80 gpuenv.toml:13 <nil>} {sm_89 sm_89 gpuenv.toml:13 <nil>}] false }"},
		{fmt.Sprint(env.Archives[0].Name, " ", env.Archives[0].Version), "tensorrt 10.3.0.26"},
		{fmt.Sprint(legacy.Libraries), "[{cudnn [8] 0 false false gpuenv.toml:18} {cufft [10] 11 false false gpuenv.toml:10}]"},
		{fmt.Sprint(legacy.Target.Driver, len(legacy.Frameworks), len(legacy.Archives)), "535 2 1"},
	} {
		if c[0] != c[1] {
			t.Errorf("got  %s\nwant %s", c[0], c[1])
		}
	}
}

func TestSpellingsOfOneManifest(t *testing.T) {
	want, _ := Parse([]byte(sample))
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for name, text := range map[string]string{
		"BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": wide,
		"case":      strings.NewReplacer("[libraries]", "[LIBRARIES]", "cudnn", "cuDNN", "keep", "Keep", "legacy", "Legacy", "torch", "Torch").Replace(sample),
		"spaces":    strings.NewReplacer(`"535"`, `" 535 "`, "\n", " \n\t", `"9"`, `"9 "`).Replace(sample),
		"backslash": strings.Replace(sample, `"requirements/gpu.txt"`, `'.\requirements\gpu.txt'`, 1),
	} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n%+v", name, err, got)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"libraries = 3":                                       "libraries must be a table",
		"cuda = '12'":                                         "a library goes below a [libraries] line",
		"[libraries]\ncuda = '12'\nCUDA = '11'":               ":3: CUDA is already given on line 2",
		"[libraries]\ncublas = '*'\nlibcublas = '*'":          ":3: libcublas names cublas, which line 2 gives already",
		"[libraries]\ncudnn = [8, 9]":                         "cudnn = 8 is not quoted",
		"[libraries]\nnccl = { version = '2', wheel = true }": "one exact version",
		"[libraries]\ncudnn = []":                             "must list 1 to 4 versions",
		"[libraries]\n'../x' = '1'":                           "unknown library",
		"[frameworks]\ntorch = 2.10":                          `write it in quotes: "2.10"`,
		"[target]\nplatforms = ['windows']":                   "is not a platform",
		"[activate]\nisolate = 'yes'":                         "must be true or false",
		"[source]\nindex = 'ftp://example.com'":               "not an http or https URL",
		"[env.default.libraries]":                             "top-level tables are the default environment",
		"[[archive]]\nurl = 'https://example.com/a.zip'":      "has no sha256",
		"[[archive]]\nurl = 'https://u:1/2@a.org/a.zip'":      "where this URL's login ends",
		"[source]\nindex = https://u:p/w@a.org/x?k=1":         "index = https://***@a.org/x?***\n",
		"[[archive]]\nurl = 'https://example.com/a.run'":      "does not end in",
		"a = " + strings.Repeat("[", 100_000):                 "gpuenv.toml",
		"a = [" + strings.Repeat("1,", 6000) + "]":            "more than 5000 entries",
		strings.Repeat("#", 2<<20):                            "larger than 1 MiB",
	} {
		_, err := Parse([]byte(text))
		if err == nil || problem.StatusOf(err) != problem.StatusBadInput || !strings.Contains(problem.Explain(err), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestEditEveryFormOfTable(t *testing.T) {
	for _, c := range []struct{ before, set, removed string }{
		{"", "[libraries]\ncudnn = \"9\"\n", "[libraries]\n"},
		{"[libraries]\r\ncuda = '12'", "[libraries]\r\ncuda = '12'\r\ncudnn = \"9\"\r\n", "[libraries]\r\ncuda = '12'\r\n"},
		{"[Libraries] # ours\n\n[target]\n", "[Libraries] # ours\ncudnn = \"9\"\n\n[target]\n", "[Libraries] # ours\n\n[target]\n"},
		{"[libraries]\nlibcudnn = [\n '8',\n] # c\n", "[libraries]\nlibcudnn = \"9\" # c\n", "[libraries]\n"},
		{"[libraries]\ncudnn = {static = true}\n", "[libraries]\ncudnn = {static = true, version = \"9\"}\n", "[libraries]\n"},
		{"[libraries.cudnn]\nversion = '8'\nstatic = true\n[target]\n", "[libraries.cudnn]\nversion = \"9\"\nstatic = true\n[target]\n", "[target]\n"},
		{"[libraries.cublas]\nstatic = true\n", "[libraries.cublas]\nstatic = true\n\n[libraries]\ncudnn = \"9\"\n", "[libraries.cublas]\nstatic = true\n\n[libraries]\n"},
		{"libraries.cuda = '12'\n[target]\n", "libraries.cuda = '12'\nlibraries.cudnn = \"9\"\n[target]\n", "libraries.cuda = '12'\n[target]\n"},
		{"libraries = { cuda = '12' }\n", "libraries = { cuda = '12', cudnn = \"9\" }\n", "libraries = { cuda = '12' }\n"},
		{"libraries = {}\n", "libraries = { cudnn = \"9\" }\n", "libraries = { }\n"},
	} {
		e := Entry{Name: "cudnn", Versions: []string{"9"}}
		set, err := Set([]byte(c.before), DefaultEnv, e)
		if err != nil || string(set) != c.set {
			t.Errorf("set in %q: %q, %v", c.before, set, err)
		}
		if removed, found, err := Remove(set, DefaultEnv, e); err != nil || !found || string(removed) != c.removed {
			t.Errorf("remove from %q: %q, %v", set, removed, err)
		}
	}
}

func FuzzEdit(f *testing.F) {
	f.Add(sample)
	f.Add("env.x = { libraries = { cuda = '12' } }")
	f.Add("[env.X]\nlibraries.cuda = '12'")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse([]byte(text)); err != nil {
			return
		}
		edited, err := Set([]byte(text), "x", Entry{Name: "cudnn", Versions: []string{"9.1"}})
		if err != nil {
			t.Fatal(err)
		}
		m, err := Parse(edited)
		if err != nil {
			t.Fatalf("%s\n%v", edited, err)
		}
		if env, _ := m.Env("x"); !strings.Contains(fmt.Sprint(env.Libraries), "{cudnn [9.1]") {
			t.Fatalf("the entry is lost:\n%s", edited)
		}
	})
}
