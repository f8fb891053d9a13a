package uv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
)

const sampleAnswer = `cuda-toolkit[cudart, nvtx]==13.2.2
    # via torch
torch==2.7.1+cu118
    # via
    #   --override (workspace)
    #   -c constraints.in
    #   -r requirements.in
    #   viable
    #   xformers
xformers==0.0.31 ; sys_platform == 'linux'
    # via -r requirements.in
`

func TestParseAnswer(t *testing.T) {
	picks, err := parseAnswer(sampleAnswer)
	const want = "[cuda-toolkit[cudart,nvtx]==13.2.2 via torch torch==2.7.1+cu118 via viable xformers xformers==0.0.31]"
	if got := fmt.Sprint(picks); err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestTranscriptFindsWhatWasPassedOver(t *testing.T) {
	const searching = "Searching for a compatible version of "
	var log transcript
	for _, entry := range []string{
		searching + "conf (*)", "Selecting: conf==2.3 [compatible] (conf-2.3-py3-none-any.whl)",
		searching + "antlr (>=4.9.dev0, <4.10.dev0)", searching + "antlr (>=4.9.dev0, <=4.9.2)",
		searching + "conf (<2.3 | >2.3)", "Selecting: conf==2.0 [compatible] (conf-2.0-py3-none-any.whl)",
		searching + "speed[all] (*)", searching + "speed[all] (<=0.20.3)", "Selecting: speed==0.3 [compatible] (speed-0.3-py3-none-any.whl)",
	} {
		fmt.Fprintln(&log, "DEBUG", entry)
	}
	if got, want := fmt.Sprint(linesOf(log.downgraded), linesOf(log.abandoned)), "[speed] [antlr<4.10.dev0,>=4.9.dev0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func questionOf(t testing.TB, requirements string) (Question, bool) {
	files := fstest.MapFS{"requirements.txt": {Data: []byte(requirements)}}
	project, err := pydeps.Read(files, manifest.Python{From: []string{"requirements.txt"}}, artifact.X86_64)
	q, isOpen := QuestionOf(project, nil, artifact.X86_64)
	return q, isOpen && err == nil
}

func TestDigestChangesOnlyWithWhatIsAsked(t *testing.T) {
	digest := func(requirements string) string {
		q, _ := questionOf(t, requirements)
		return q.Digest()
	}
	base := digest("torch>=2,<3\nnumpy\n")
	if same := digest("# why\nNumPy\ntorch <3, >=2\nwin; sys_platform == 'win32'\n"); same != base {
		t.Errorf("%s and %s differ", base, same)
	}
	for _, other := range []string{"torch>=2\nnumpy", "torch>=2,<3", "torch[x]>=2,<3\nnumpy", "torch>=2,<3\ngit+https://host/numpy.git"} {
		if digest(other) == base {
			t.Errorf("%q has the same digest", other)
		}
	}
}

func TestHashes(t *testing.T) {
	program, err := exec.LookPath("uv")
	if err != nil {
		t.Skip("uv is not installed")
	}
	const file = "nvidia_cudnn_cu13-9.77.0.1-py3-none-manylinux_2_27_x86_64.whl"
	index, digest := t.TempDir(), artifact.Sum([]byte("wheel"))
	page := filepath.Join(index, "nvidia-cudnn-cu13", "index.html")
	if err := os.Mkdir(filepath.Dir(page), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(page, fmt.Appendf(nil, `<a href="%s#sha256=%s">%[1]s</a>`, file, digest), 0o666); err != nil {
		t.Fatal(err)
	}
	s, err := Start(program, fmt.Sprintf("no-cache = true\nindex-url = %q\n", index), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	q, _ := questionOf(t, "torch")
	pick, _ := pypi.ParsePick("nvidia-cudnn-cu13==9.77.0.1")
	hashes, err := s.Hashes(t.Context(), Answer{question: q}, []pypi.Pick{pick})
	if err != nil || len(hashes) != 1 || hashes[0].Path != file || hashes[0].Digest != digest {
		t.Errorf("got %v (%v), want %s with %s", hashes, err, file, digest)
	}
}

func TestEverySystemHasAWheel(t *testing.T) {
	for _, system := range []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"} {
		if wheel, ok := pinnedWheel(system); !ok || wheel.Check() != nil {
			t.Errorf("%s has %v", system, wheel)
		}
	}
}

// FuzzQuestion checks that nothing but names and ranges reaches uv, whatever a project writes.
func FuzzQuestion(f *testing.F) {
	f.Add("torch[a,b]==2.5.1+cu118\n-e git+https://host/x.git#egg=y\nhttps://host/a%20@%20b-1-py3-none-any.whl\n./x[--find-links=/y]\n")
	f.Fuzz(func(t *testing.T, requirements string) {
		q, isOpen := questionOf(t, requirements)
		if !isOpen {
			return
		}
		for _, lines := range q.files() {
			for _, line := range lines {
				if r, err := pypi.ParseRequirement(line); err != nil || r.URL != "" || strings.ContainsAny(line, "/@:\\\n") {
					t.Errorf("uv would read %q", line)
				}
			}
		}
	})
}

func FuzzOutput(f *testing.F) {
	f.Add(sampleAnswer)
	f.Add("DEBUG Searching for a compatible version of a (>=1)\nerror: No solution found\n cause: a==1 depends on b>=2 and you require a. hint: Wheels are required for `b`")
	f.Fuzz(func(t *testing.T, text string) {
		picks, _ := parseAnswer(text)
		for _, pick := range picks {
			if again, err := pypi.ParsePick(pick.String()); err != nil || again.String() != pick.String() {
				t.Errorf("%s reads back as %s (%v)", pick, again, err)
			}
		}
		var log transcript
		fmt.Fprint(&log, text)
		message, downgraded, abandoned := log.message(), log.downgraded, log.abandoned
		for _, name := range missingIn(message) {
			downgraded = append(downgraded, neededIn(message, name))
		}
		for _, line := range linesOf(slices.Concat(downgraded, abandoned)) {
			if strings.ContainsAny(line, "/@: ") || line[0] == '-' {
				t.Errorf("uv would read %q", line)
			}
		}
	})
}
