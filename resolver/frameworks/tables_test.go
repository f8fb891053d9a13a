package frameworks

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

func TestEveryRowHasASource(t *testing.T) {
	for _, text := range []string{packageTable, buildTable, wheelTable, needTable, pairTable, installTable, faultTable, bringTable, measuredBringTable,
		extensionTable, partTable, kernelTable, ptxasTable} {
		table.Read(text, func(r table.Row) bool {
			if r.Text("source") == "" {
				t.Errorf("no source: %v", r)
			}
			return true
		})
	}
}

func TestTablesNameOnlyWhatExists(t *testing.T) {
	for name, k := range kinds() {
		if k.hasBuilds() != (len(rowsByName()[name]) > 0) || !kinds()[packageWithBuilds(name)].hasBuilds() {
			t.Errorf("%s has the role %s and %d rows", name, k.role, len(rowsByName()[name]))
		}
	}
	for name := range rowsByName() {
		if !kinds()[name].hasBuilds() {
			t.Errorf("packages.tsv lacks %s", name)
		}
	}
	for _, rule := range rules() {
		for _, name := range rule.packages {
			if !Knows(name) && len(membersOf(name)) == 0 {
				t.Errorf("needs.tsv names %s", name)
			}
		}
		if (rule.bounds == "*") != (rule.why == "") {
			t.Errorf("a range and its reason go together: %+v", rule)
		}
	}
	for companion := range pairings() {
		if hostOf(companion) == "" {
			t.Errorf("pairs.tsv names %s", companion)
		}
	}
}

func TestEveryBuildIsSoundAndItsSpecSelectsIt(t *testing.T) {
	for name, rows := range rowsByName() {
		for _, r := range rows {
			for _, release := range r.releases {
				if !r.holds(release) { // a measured row stands in its place
					continue
				}
				b := r.build(release, setting{platform: artifact.X86_64, extras: []string{"and-cuda"}})
				for _, n := range b.Needs {
					if c, ok := nvidia.Lookup(n.Component); !ok || c.Name != n.Component {
						t.Errorf("%s needs the unknown %s", b, n.Component)
					}
					pin := b.Needs[indexOfNeed(b.Needs, n.Component)].Pin
					if !pin.IsZero() && !n.Range.Contains(pin) {
						t.Errorf("%s pins %s %s outside %s", b, n.Component, pin, n.Range)
					}
				}
				_, spec := b.Spec()
				uses := find(t, name+" = "+spec).Uses
				use := uses[slices.IndexFunc(uses, func(u Use) bool { return u.Package == name })]
				if got := use.Builds[0]; use.Open || got.row != r || got.Version != b.Version || fmt.Sprint(got.Needs) != fmt.Sprint(b.Needs) {
					t.Errorf("%s = %q selects %s (open: %v), not %s", name, spec, got, use.Open, b)
				}
			}
		}
	}
}

// The survey was collected apart from the tables, in another form.
func TestTablesAgreeWithTheSurvey(t *testing.T) {
	data, err := os.ReadFile("../../../shared/frameworks/builds.json")
	if err != nil {
		t.Skip("the survey of builds is not there")
	}
	var survey struct {
		Builds []struct {
			Framework, Package, Version, Variant, CUDA, CuDNN, Bundled string
			Default                                                    bool `json:"default_pypi"`
			Pins                                                       map[string]string
			Architectures                                              []int `json:"sm"`
		}
	}
	if err := json.Unmarshal(data, &survey); err != nil {
		t.Fatal(err)
	}
	checked := 0
	for _, want := range survey.Builds {
		// CUDA 10 builds of TensorRT were never on an index.
		if !kinds()[want.Package].hasBuilds() || want.Variant == "cu10" {
			continue
		}
		release, _ := mustSpecifier(want.Version).Example()
		if release.String() == "0" {
			release = releasesOf(want.Package)[0]
		}
		variant, pypiOnly := strings.CutSuffix(want.Variant, "-pypi")
		rows := rowsOfVariant(want.Package, release, tagOf(variant))
		if pypiOnly || want.Default {
			rows = slices.DeleteFunc(rowsAt(want.Package, release), func(r *row) bool {
				return !r.isDefault && want.Package != "numba-cuda" || tagOf(variant) != "" && !r.serves(tagOf(variant))
			})
		}
		label := want.Package + " " + want.Version + " " + want.Variant
		if len(rows) == 0 {
			t.Errorf("%s is missing", label)
			continue
		}
		checked++
		b := rows[0].build(release, setting{platform: artifact.X86_64, extras: []string{"and-cuda"}, present: []string{"nccl", "nvshmem"}})
		if cuda, _ := version.Parse(want.CUDA); !cuda.HasPrefix(b.CUDA) && !b.CUDA.HasPrefix(cuda) {
			t.Errorf("%s: CUDA %s, want %s", label, b.CUDA, cuda)
		}
		if cudnn, _ := version.Parse(want.CuDNN); !cudnn.IsZero() && !strings.Contains(want.Bundled, "static") && cudnn.Prefix(2) != rows[0].cudnn {
			t.Errorf("%s: cuDNN %s, want %s", label, rows[0].cudnn, cudnn)
		}
		if len(want.Architectures) > 0 && strings.ReplaceAll(fmt.Sprint(b.SM), "sm_", "") != fmt.Sprint(want.Architectures) {
			t.Errorf("%s: %v, want %v", label, b.SM, want.Architectures)
		}
		for wheel, pin := range want.Pins {
			c, _, isWheel := nvidia.OfWheel(wheel)
			if _, err := pypi.ParseVersion(pin); !isWheel || err != nil {
				continue
			}
			// The survey has what an installer picked, where the wheel itself may declare a range.
			i := indexOfNeed(b.Needs, c.Name)
			if i < 0 || b.Needs[i].Pin.String() != pin && !(b.Needs[i].Floating && b.Needs[i].Range.Contains(version.MustParse(pin))) {
				t.Errorf("%s: %s is %q, want %s", label, wheel, needsOf(b, c.Name), pin)
			}
		}
	}
	if checked < 400 {
		t.Errorf("only %d builds were compared", checked)
	}
}
