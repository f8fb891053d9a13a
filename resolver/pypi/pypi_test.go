package pypi

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func mustVersion(t testing.TB, text string) Version {
	t.Helper()
	v, err := ParseVersion(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

var ascending = strings.Fields(`0.9 1.0.dev1 1.0a1.dev2 1.0a1 1.0b2 1.0b2.post1 1.0rc1 1.0 1.0+abc 1.0+cpu 1.0+cu118 1.0+cu121.x 1.0+5
	1.0.post1.dev3 1.0.post1 1.0.post117 1.0.1 1.1.dev20250310+cu124 1.1 1.10 2 2.0.0.1 1!0.1`)

func TestOrder(t *testing.T) {
	for i, a := range ascending {
		for j, b := range ascending {
			if got := mustVersion(t, a).Compare(mustVersion(t, b)); got != min(1, max(-1, i-j)) {
				t.Errorf("%s against %s: %d", a, b, got)
			}
		}
	}
}

func TestSpellings(t *testing.T) {
	for text, want := range map[string]string{
		" V1.02 ": "1.2", "1.0-ALPHA": "1.0a0", "1.0c3": "1.0rc3", "1.0-1": "1.0.post1", "1.0_rev": "1.0.post0", "1.0dev": "1.0.dev0", "0!1+Cu_118-a": "1+cu.118.a",
	} {
		if got := mustVersion(t, text).String(); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", ".", "1.", "1..2", "1.x", "1+", "1,2", "latest", "1.0 1", "99999999999999999999", "１.０"} {
		if v, err := ParseVersion(text); err == nil {
			t.Errorf("%q was read as %s", text, v)
		}
	}
}

func TestConstraints(t *testing.T) {
	parsers := map[string]func(string) (Specifier, error){"pep": ParseSpecifier, "poetry": ParsePoetry, "conda": ParseConda}
	for _, c := range [][3]string{
		{"pep", " <3 , >= 2.1,>=2.1,", ">=2.1,<3"},
		{"pep", "~=2.1.0", ">=2.1.0,==2.1.*"},
		{"pep", "2.1", "error"},
		{"pep", "=2.1", "error"},
		{"pep", "=>2.1", "error"},
		{"pep", "~=2", "error"},
		{"pep", ">=2 <3", "error"},
		{"pep", strings.Repeat(">1,", 300), "error"},
		{"poetry", "*", ""},
		{"poetry", "2.1.0+cu118", "==2.1.0+cu118"},
		{"poetry", "^2.1", ">=2.1,<3"},
		{"poetry", "^0.4.20", ">=0.4.20,<0.5"},
		{"poetry", "^0.0", ">=0.0,<0.1"},
		{"poetry", "~2.1.1", ">=2.1.1,<2.2"},
		{"poetry", "~2", ">=2,<3"},
		{"poetry", ">= 2 <3 || 1.13.*", "(>=2,<3 || ==1.13.*)"},
		{"poetry", ">=", "error"},
		{"conda", "=2.5", "==2.5.*"},
		{"conda", "2.5*", "==2.5.*"},
		{"conda", "=2.5.1", "==2.5.1"},
		{"conda", "==2.5", "==2.5"},
		{"conda", ">=2,<3.0a0|1.13.1", "(>=2,<3.0a0 || ==1.13.1)"},
	} {
		s, err := parsers[c[0]](c[1])
		if got := s.String(); err != nil && c[2] != "error" || err == nil && got != c[2] {
			t.Errorf("%s %.40q is %q, %v", c[0], c[1], got, err)
		}
	}
}

func TestExample(t *testing.T) {
	for text, want := range map[string]bool{
		"*": true, "<2": true, ">2.1,<2.2": true, ">2.1.0,<2.1.1": true, "!=2.*,>=2": true, "1.* || 3.*": true, ">=3,<2": false, "2.1.0 2.2.*": false,
	} {
		s, _ := ParsePoetry(text)
		if v, ok := s.Example(); ok != want || ok && !s.Contains(v) {
			t.Errorf("%s: %s, %v", text, v, ok)
		}
	}
}

var linux = Environment{Machine: "x86_64", Python: "3.12.4", Extras: []string{"and-cuda"}}

var markers = []string{
	`sys_platform == "linux"`, `sys.platform!='linux'`, `'linux' in sys_platform`, `platform_machine not in "arm64 aarch64"`,
	`python_version < "3.9"`, `python_version >= "3.9"`, `"3.9" < python_version`, `python_full_version == '3.12.*'`, `python_version ~= "3.10"`,
	`python_version in "3.11 3.12"`, `python_full_version > "3.12.4"`, `extra == "and-cuda"`, `extra != "cpu"`, `os_name=="nt"or os_name=="posix"`,
	`os_name == "posix" or os_name == "nt" and sys_platform == "win32"`, `(os_name == "posix" or os_name == "nt") and sys_platform == "win32"`,
	`platform_system == "linux"`, `platform_python_implementation != "PyPy" and implementation_name == "cpython"`,
}

const markersHold = "101101111101111001"

func TestMarkers(t *testing.T) {
	for i, text := range markers {
		if m, err := ParseMarker(text); err != nil || m.Holds(linux) != (markersHold[i] == '1') {
			t.Errorf("%s: %v, %v", text, m.Holds(linux), err)
		}
	}
}

func TestRequirements(t *testing.T) {
	for text, want := range map[string]string{
		"Faster_Whisper":                        "faster-whisper []   true",
		"jax [ cuda12_pip , x ] (>= 0.4, <1)":   "jax [cuda12-pip x] >=0.4,<1  true",
		"torch==2.1.0+cu118;os_name=='nt'":      "torch [] ==2.1.0+cu118  false",
		"a@https://h/x;y.whl ; os_name == 'nt'": "a []  https://h/x;y.whl false",
	} {
		r, err := ParseRequirement(text)
		if got := fmt.Sprintf("%s %v %s %s %v", r.Name, r.Extras, r.Specifier, r.URL, r.Marker.Holds(linux)); err != nil || got != want {
			t.Errorf("%s is %q, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "a b c", "-a", "a[b", "a[b c]", "a @", "a 2.1", "a==", "a;", "a; platform == 'x'", "a; os_name = 'x'", "a; (os_name == 'x'", "a; os_name == 'x' b",
		"a; os_name == “x”", "a; " + strings.Repeat("(", 1e6),
	} {
		if _, err := ParseRequirement(text); err == nil {
			t.Errorf("%.40q was accepted", text)
		}
	}
}

const oracle = `
import sys
from pip._vendor.packaging.markers import Marker
from pip._vendor.packaging.specifiers import SpecifierSet
env = dict(sys_platform="linux", os_name="posix", platform_system="Linux", platform_machine="x86_64", python_version="3.12", python_full_version="3.12.4",
           extra="and-cuda", platform_python_implementation="CPython", implementation_name="cpython")
for line in sys.stdin:
    question, _, version = line.strip().partition("\t")
    print(int(SpecifierSet(question).contains(version, prereleases=True) if version else Marker(question).evaluate(env)))
`

func TestAgreesWithPackaging(t *testing.T) {
	if exec.Command("python3", "-c", "import pip._vendor.packaging").Run() != nil {
		t.Skip("python3 with pip is not installed")
	}
	questions := slices.Clone(markers)
	var answers []bool
	for _, text := range markers {
		m, _ := ParseMarker(text)
		answers = append(answers, m.Holds(linux))
	}
	for _, bound := range ascending {
		b := mustVersion(t, bound)
		texts := []string{"==" + bound, "!=" + bound}
		if b.local == "" {
			texts = append(texts, "<="+bound, ">="+bound)
		}
		// Releases of packaging differ on < and > beside a bound with a suffix.
		if b.Compare(b.Base()) == 0 {
			texts = append(texts, "<"+bound, ">"+bound, "=="+bound+".*", "!="+bound+".*", "~="+bound+".0")
		}
		for _, text := range texts {
			s, err := ParseSpecifier(text)
			if err != nil {
				t.Fatal(err)
			}
			for _, v := range ascending {
				questions, answers = append(questions, text+"\t"+v), append(answers, s.Contains(mustVersion(t, v)))
			}
		}
	}
	python := exec.Command("python3", "-c", oracle)
	python.Stdin = strings.NewReader(strings.Join(questions, "\n"))
	output, err := python.Output()
	theirs := strings.Fields(string(output))
	if err != nil || len(theirs) != len(questions) {
		t.Fatalf("%d answers to %d questions: %v", len(theirs), len(questions), err)
	}
	for i, question := range questions {
		if answers[i] != (theirs[i] == "1") {
			t.Errorf("%s: packaging says %s", question, theirs[i])
		}
	}
	t.Logf("%d answers compared", len(questions))
}

func FuzzVersion(f *testing.F) {
	for _, text := range ascending {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if v, err := ParseVersion(text); err == nil {
			if again := mustVersion(t, v.String()); again.Compare(v) != 0 || again.String() != v.String() || !Exactly(v).Contains(v) {
				t.Errorf("%q became %s, then %s", text, v, again)
			}
		}
	})
}

func FuzzRequirement(f *testing.F) {
	f.Add("jax[cuda12]~=0.4.1,!=0.4.3; " + markers[15])
	f.Add("^0.1 || =2.*")
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := ParseRequirement(text); err == nil {
			r.Marker.Holds(linux)
			if again, err := ParseSpecifier(r.Specifier.String()); len(r.Specifier.clauses) < maxClauses && (err != nil || again.String() != r.Specifier.String()) {
				t.Errorf("%q became %s, then %s, %v", text, r.Specifier, again, err)
			}
		}
		for _, parse := range []func(string) (Specifier, error){ParsePoetry, ParseConda} {
			s, _ := parse(text)
			if v, ok := s.Example(); ok && !s.Contains(v) {
				t.Errorf("%s is not in %s", v, s)
			}
		}
	})
}
