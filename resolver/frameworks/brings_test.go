package frameworks

import (
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
)

func TestPackagesBringFrameworks(t *testing.T) {
	newest := find(t, "torch").Uses[0].Builds[0].String()
	for text, want := range map[string]string{
		"ultralytics":                          newest,
		"transformers[torch]":                  newest,
		"transformers":                         "",
		"ultralytics locked":                   "",
		"ultralytics; torch = false":           "",
		"timm offer=" + torchIndex + "cpu":     "",
		"timm offer=" + torchIndex + "cu121":   "torch 2.5.1+cu121",
		"xformers==0.0.27":                     "torch 2.3.1+cu121",
		"torch>=2; xformers==0.0.23.post1":     "torch 2.1.2+cu121",
		"torch==2.5.1; xformers==0.0.27":       "torch 2.5.1+cu124",
		"sglang<0.5":                           "torch 2.7.1+cu126",
		"sglang; torch<2.9":                    "torch 2.8.0+cu128",
		"flash-attn==2.7.4+cu118torch2.4cxx11": "torch 2.4.1+cu118",
		"torch-scatter==2.1.2+pt21cu118":       "torch 2.1.2+cu118",
		"rembg[gpu]; onnxruntime-gpu==1.18.0":  "onnxruntime-gpu 1.18.0+cuda11",
		"cuml-cu11; cupy-cuda12x==13.6.0":      "cupy-cuda12x 13.6.0",
		"xformers==0.0.30 index=" + torchIndex + "cu118/xformers-0.0.30.whl": "torch 2.7.0+cu118",
	} {
		var builds []string
		for _, use := range find(t, text).Uses {
			builds = append(builds, use.Builds[0].String())
		}
		if got := strings.Join(builds, ", "); got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}
}

func TestAnOpenPackageOnlyPrefers(t *testing.T) {
	use := find(t, "sglang").Uses[0]
	if use.Asked != "*" || !use.Open || !use.Implied || !use.Allows("2.5.1", "cu124") {
		t.Errorf("%s, open: %v", use.Asked, use.Open)
	}
}

func TestAsNamedBringsNothing(t *testing.T) {
	packages, _ := project(t, "ultralytics; xformers==0.0.27")
	if found, err := Find(AsNamed(packages), nil, artifact.X86_64); err != nil || len(found.Uses) > 0 {
		t.Error(found.Uses, err)
	}
}

func TestEveryBroughtFrameworkIsKnown(t *testing.T) {
	for name, rows := range dependencies() {
		for _, row := range rows {
			for _, framework := range row.frameworks {
				if !kinds()[framework.Name].hasBuilds() {
					t.Errorf("%s brings the unknown %s", name, framework.Name)
				}
			}
		}
	}
}

func TestAskedItselfLeavesOutCompanions(t *testing.T) {
	use := find(t, "torch; torchvision==0.19.0").Uses[0]
	if want := use.AskedItself + " for torchvision==0.19.0"; use.AskedItself == "" || use.Asked != want {
		t.Errorf("asked %q, and itself %q", use.Asked, use.AskedItself)
	}
}
