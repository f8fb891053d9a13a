package frameworks

import (
	"regexp"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
)

// The cases that requirements files alone can make are in testdata/e2e/lock_reports_test.go.
func TestCautionsFromLockfilesEnvironmentsAndAnswers(t *testing.T) {
	const pypiIndex = " locked index=https://pypi.org/simple"
	const torch211 = "torch==2.11.0+cu128 locked index=" + torchIndex + "cu128"
	for _, c := range []struct{ project, installed, picks, want string }{
		{project: "torch==2.7.0" + pypiIndex + "; torchaudio==2.11.0" + pypiIndex, want: `torchaudio 2.11.0 is built for torch >=2.11`},
		{project: torch211 + "; torchaudio==2.11.0" + pypiIndex, want: `torchaudio 2.11.0 is built for CUDA 13`},
		{project: torch211 + "; torchaudio==2.11.0+cu128 locked"},
		{project: "torch; torchaudio", installed: "torch==2.11.0+cu128 torchaudio==2.11.0", want: `installed torchaudio 2.11.0 is built for CUDA 13`},
		{project: "torch; torchaudio", installed: "torch==2.11.0+cu128 torchaudio==2.11.0+cu128"},
		{project: "torch==2.8.0", installed: "torch==2.5.1 torchvision==0.20.1"},
		{project: "torch==2.5.1; torchaudio", picks: "torch==2.5.1 torchaudio==2.11.0", want: `would install.* ask for torchaudio==2.5.1`},
		{project: "torch==2.5.1 index=" + torchIndex + "cu124; torchaudio index=" + torchIndex + "cu124", picks: "torch==2.5.1 torchaudio==2.11.0"},
		{project: "jax[cuda12]", installed: "jax==0.9.0.1 jaxlib==0.9.0.1 jax-cuda12-plugin==0.9.2", want: `install jax-cuda12-plugin==0.9.0.1`},
		{project: "jax[cuda12]", installed: "jax==0.9.2 jaxlib==0.9.2 jax-cuda12-plugin==0.9.2"},
		{project: "torch; flash-attn", installed: "torch==2.5.1 flash-attn==2.7.4"},
		{project: "torch; deepspeed", installed: "torch==2.5.1 deepspeed==0.16.0", want: `deepspeed compiles kernels on first use`},
		{project: "torch==2.5.1 locked; deepspeed==0.16.0 via=trl"},
	} {
		var installed []Installed
		for _, word := range strings.Fields(c.installed) {
			name, release, _ := strings.Cut(word, "==")
			installed = append(installed, Installed{Name: name, Version: release})
		}
		var answer Answer
		for _, word := range strings.Fields(c.picks) {
			pick, err := pypi.ParsePick(word)
			if err != nil {
				t.Fatal(err)
			}
			answer.Picks = append(answer.Picks, pick)
		}
		packages, _ := project(t, c.project)
		found, err := AdoptAnswer(packages, nil, artifact.X86_64, Identify(installed, artifact.X86_64), nil, answer)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(found.Cautions(Solution{Builds: []Build{found.Uses[0].Builds[0]}}), "\n")
		if (got == "") != (c.want == "") || !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%+v: got %q", c, got)
		}
		if len(found.Mismatches()) > 0 {
			t.Errorf("%+v is refused, though the project pins no part", c)
		}
	}
}

func TestExtensionsLinkRealComponents(t *testing.T) {
	for name, rows := range extensions() {
		for _, e := range rows {
			for _, link := range e.links {
				if component, _ := nvidia.Lookup(link); component.Name != link {
					t.Errorf("%s links %s, which is no component", name, link)
				}
			}
		}
	}
}

func TestFirstReleaseSawNoVariantInJetsonsIndex(t *testing.T) {
	packages, _ := project(t, "torch==2.8.0 index=https://pypi.jetson-ai-lab.io/jp6/cu126")
	for want, packages := range map[string][]Package{"==2.8.0 from cu126": packages, "==2.8.0": AsNamed(packages)} {
		if found, err := Find(packages, nil, artifact.Jetson); err != nil || found.Uses[0].Asked != want {
			t.Errorf("want %q, got %+v, %v", want, found.Uses, err)
		}
	}
}
