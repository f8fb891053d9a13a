package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// overwrite is a path that several distributions installed, with different content.
type overwrite struct {
	judgement // its topic is the component or the module
	claims    []pyenv.Claim
	isLocked  bool // the view has the file that is on disk
}

// checkOverwrites finds two builds of one framework in one folder, and two wheels of one library.
func checkOverwrites(p *picture) (all []observation) {
	isExamined, modules := map[string]bool{}, map[string][]pyenv.Distribution{}
	for _, d := range p.examined {
		isExamined[d.Info] = true
	}
	var folders []string
	for _, d := range p.python.installed {
		if pr, _ := profileOf(d); pr.module != "" {
			folder := filepath.Join(d.Site, pr.module)
			if modules[folder] = append(modules[folder], d); isExamined[d.Info] {
				folders = appendOnce(folders, folder)
			}
		}
	}
	for _, folder := range folders {
		all = append(all, checkSharedModule(p, folder, modules[folder])...)
	}
	for _, library := range p.python.libraries {
		if slices.ContainsFunc(library.Claims, func(c pyenv.Claim) bool { return isExamined[c.By.Info] }) {
			if o, ok := p.overwriteOf(library); ok {
				all = append(all, o)
			}
		}
	}
	return all
}

func checkSharedModule(p *picture, folder string, twins []pyenv.Distribution) []observation {
	pr, _ := profileOf(twins[0])
	usesGPU := slices.ContainsFunc(p.frameworks, func(s *subject) bool { return s.profile.module == pr.module })
	if len(twins) < 2 || pr.cpu == cpuUsual && !usesGPU {
		return nil
	}
	claims := contested(twins, folder)
	if claims == nil {
		return nil
	}
	j := judgement{kind: wheelsOverwrite, severity: failure, file: claims[0].Path, topic: pr.module}
	return []observation{overwrite{judgement: j, claims: claims}}
}

// contested returns the claims to one path that the distributions disagree on, a library if there is one.
// Where no RECORD tells, two packages of different names contest the folder itself.
func contested(twins []pyenv.Distribution, folder string) []pyenv.Claim {
	byPath := map[string][]pyenv.Claim{}
	var best, toFolder []pyenv.Claim
	for _, d := range twins {
		claims, _ := d.Record() // one that cannot be read is among the picture's damaged files
		toFolder = append(toFolder, pyenv.Claim{Path: folder, By: d})
		for _, c := range filter(claims, func(c pyenv.Claim) bool { return strings.HasPrefix(c.Path, folder+"/") }) {
			byPath[c.Path] = append(byPath[c.Path], c)
			isBetter := best == nil || nvidia.Soname(filepath.Base(c.Path)).IsLibrary()
			if isBetter && c.Digest != byPath[c.Path][0].Digest {
				best = byPath[c.Path]
			}
		}
	}
	if best == nil && twins[0].Name != twins[1].Name {
		return toFolder
	}
	return best
}

func (p *picture) overwrittenLibrary(path string) (overwrite, bool) {
	library, _ := p.python.libraryAt(path)
	return p.overwriteOf(library)
}

func (p *picture) overwriteOf(library pyenv.Library) (overwrite, bool) {
	claims := library.Claims
	mayDiffer := func(c pyenv.Claim) bool { return c.Digest != claims[0].Digest || c.Digest.IsZero() }
	if len(claims) < 2 || !slices.ContainsFunc(claims, mayDiffer) {
		return overwrite{}, false
	}
	// The clash does no harm yet where the file on disk is the only one that a package asks for.
	owner, _ := pyenv.Owner(claims)
	asked := filter(claims, func(c pyenv.Claim) bool { return p.python.isRequired(c.By) })
	isWanted := len(asked) > 0 && !slices.ContainsFunc(asked, func(c pyenv.Claim) bool {
		return c.By.Name != owner.By.Name
	})
	// Nor does it where the view uses that very file, since the lock found that it meets every demand.
	isLocked := p.view() != "" && paths.Real(filepath.Join(p.view(), "lib",
		filepath.Base(library.Path))) == paths.Real(library.Path)
	severity := failureIf(!isWanted && !isLocked && !p.isRedirected(library.Path))
	return overwrite{judgement{kind: wheelsOverwrite, severity: severity, file: library.Path,
		topic: library.Component.Name}, claims, isLocked}, true
}

func (o overwrite) describe(p *picture) description {
	owner, isKnown := pyenv.Owner(o.claims)
	var d description
	var names, titles []string
	keep := o.claims[0].By
	d.say("%s", o.file)
	for _, c := range o.claims {
		names, titles = appendOnce(names, c.By.Name), append(titles, c.By.String())
		if isKnown && c.By.Info == owner.By.Info {
			d.say("  %s: its file is the one on disk", c.By)
		} else {
			d.say("  %s: listed as installed, but its file is gone", c.By)
		}
		if p.preference(c.By) > p.preference(keep) {
			keep = c.By
		}
	}
	d.summary = list(titles) + " overwrite each other's files"
	if o.isLocked { // to install one of them again would only move the environment away from the lock
		d.say("the lock has that file, so every package gets it")
		return d.fix(advise("none is needed while it works; else install frameworks that are built for one CUDA major"))
	}
	return d.fix(advise("remove all of them, since removing one deletes the shared files, and then install one",
		p.pip("uninstall", names...), p.pip("install", keep.Name+"=="+keep.Version)))
}

// preference ranks distributions that share files: a GPU build, then one that something needs, then the newer CUDA.
func (p *picture) preference(d pyenv.Distribution) int {
	if pr, _ := profileOf(d); frameworks.IsCPUTwin(d.Name) && pr.cpu != cpuUsual {
		return -1
	}
	cudaInName := version.Leading(strings.TrimLeftFunc(d.Name,
		func(r rune) bool { return !unicode.IsDigit(r) })).Major()
	for cudaInName >= 100 { // 117 stands for 11.7
		cudaInName /= 10
	}
	return 100*len(p.python.requiredBy[d.Name]) + cudaInName
}

// brokenPin is one of NVIDIA's wheels that is older than a package's exact pin.
type brokenPin struct {
	judgement
	user, wheel  pyenv.Distribution
	pin, release version.Version
}

func checkWheelPins(p *picture) (all []observation) {
	files := map[string]string{} // each wheel's main library, by its .dist-info
	for _, library := range filter(p.python.libraries, func(l pyenv.Library) bool { return isMain(l.Path) }) {
		for _, claim := range library.Claims {
			files[claim.By.Info] = library.Path
		}
	}
	for _, d := range p.examined {
		for _, r := range p.python.requires[d.Info] {
			exact, isPinned := r.Specifier.Exact()
			wheel := p.python.imported[r.Name]
			if !isPinned || wheel.Name == "" || !isNVIDIAWheel(r.Name) {
				continue
			}
			o := brokenPin{
				user: d, wheel: wheel, pin: version.Leading(exact.String()), release: version.Leading(wheel.Version),
			}
			if file := files[wheel.Info]; file != "" {
				o.release = cmp.Or(p.releaseOf(file), o.release)
			}
			// A newer release serves: the pin is a matter of packaging.
			if o.release.Differs(o.pin) && o.release.Less(o.pin) {
				component, _, _ := nvidia.OfWheel(r.Name)
				o.judgement = judgement{
					kind: versionConflict, severity: failureIf(olderMinor(o.release, o.pin)),
					file: cmp.Or(files[wheel.Info], wheel.Info), about: component.Name,
				}
				all = append(all, o)
			}
		}
	}
	return all
}

func (o brokenPin) describe(p *picture) description {
	d := summarise("%s pins %s %s, and gets the older %s", o.user, nvidia.Named(o.about).Title, o.pin, o.release)
	users := p.python.requiredBy[o.wheel.Name]
	for _, user := range users {
		d.say("%s requires %s", user, p.python.requirementText(user, o.wheel.Name))
	}
	d.say("installed: %s", p.label(o.file))
	sentence := "install the pinned release"
	others := filter(users, func(user pyenv.Distribution) bool { return user.Name != o.user.Name })
	if len(others) > 0 {
		sentence = "take the newer release, which overrides the pin of " + list(others) +
			"; `gpuenv lock` does so and records it"
	}
	return d.fix(advise(sentence, p.pip("install", "--no-deps", o.wheel.Name+"=="+o.pin.String())))
}
