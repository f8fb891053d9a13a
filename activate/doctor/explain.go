package doctor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// explain ties the lines of a log to the faults of this machine, and adds a fault for each line that only the text
// accounts for. It reports whether the log is explained. The run is nil for a log that was given as a file.
func (fs *faults) explain(p *picture, log logFacts, r *run) bool {
	ranHere, gravest := r != nil && r.failed(), p.stakesOfRun(r)
	var clues []clue
	for _, c := range log.clues {
		meaning := *c.rule
		meaning.severity = c.gravity().atMost(gravest)
		c.rule = &meaning
		clues = append(clues, c)
	}
	ofRole := func(role lineRole) []clue { return filter(clues, func(c clue) bool { return c.role == role }) }
	causes, symptoms := ofRole(cause), ofRole(symptom)
	// Symptoms follow from a cause. But a cause that only warns may be unrelated to the line that ended the program.
	if slices.ContainsFunc(causes, func(c clue) bool { return c.severity != warning }) {
		symptoms = nil
	} else if len(causes) > 0 {
		symptoms = filter(symptoms, func(c clue) bool { return c.line == log.likeliest })
	}
	for _, c := range slices.Concat(causes, symptoms, ofRole(noise)) {
		var f *fault
		if c.groups["input"] == "" {
			f = fs.confirm(c)
		}
		if f == nil {
			known := len(fs.all)
			if f = fs.add(observeInText(p, c, ranHere)); len(fs.all) > known {
				f.severity = f.severity.atMost(gravest)
			}
		}
		f.logLines = appendOnce(f.logLines, c.line)
	}
	// A status whose meaning no rule knows is only named, and harmless lines explain a log that has nothing worse.
	tellsMeaning := func(c clue) bool { return !c.isBare }
	isAllNoise := len(log.clues) > 0 && log.likeliest == ""
	return len(causes) > 0 || slices.ContainsFunc(symptoms, tellsMeaning) || isAllNoise
}

// confirm returns the fault of this machine that accounts for a line, or nil.
// A line that proves a failure shows that what was feared has happened, so the fault becomes an error.
func (fs *faults) confirm(c clue) *fault {
	for _, kind := range c.possibleKinds() {
		candidates := filter(fs.all, func(f *fault) bool { return f.kind == kind && c.fits(f) })
		if len(candidates) == 0 {
			continue
		}
		f := slices.MaxFunc(candidates, func(a, b *fault) int { return c.closeness(a) - c.closeness(b) })
		isOnlyFeared := f.severity == warning && c.severity == info
		if isOnlyFeared && !c.names(f) {
			continue
		}
		f.severity = f.severity.atLeast(c.severity)
		return f
	}
	return nil
}

// possibleKinds are the rule's kinds, and those that follow from what the line names.
func (c clue) possibleKinds() (kinds []Kind) {
	for _, kind := range c.kinds {
		kinds = append(kinds, Kind(kind))
	}
	switch {
	case c.groups["lib"] != "":
		kinds = appendOnce(kinds, builtForOther, missingSystemLib, missingSoname, notOnPath)
	case c.groups["wanted"] != "":
		kinds = appendOnce(kinds, hostTooOld, shadowed, versionConflict, builtForOther)
	case c.groups["symbol"] != "":
		kinds = appendOnce(kinds, builtForOther)
	}
	return kinds
}

// names reports whether the line names the very library, symbol or file that a fault is about.
func (c clue) names(f *fault) bool {
	if lib := c.groups["lib"]; lib != "" {
		isSame := func(name string) bool {
			return stemOf(name) == stemOf(lib) && !suffixOf(name).Prefix(1).Differs(suffixOf(lib).Prefix(1))
		}
		return slices.ContainsFunc(f.sonames, isSame) || f.kind == unreadable && isSame(f.file)
	}
	isQuoted := func(u unboundSymbol) bool {
		if u.Symbol == "" {
			return u.Version == c.groups["wanted"]
		}
		return u.Symbol == c.groups["symbol"] || strings.Contains(c.line, u.Symbol)
	}
	namesFile := f.file != "" && strings.Contains(c.line, "/"+filepath.Base(f.file))
	return namesFile || slices.ContainsFunc(f.unbound, isQuoted)
}

// fits reports whether a fault of a possible kind can account for the line.
func (c clue) fits(f *fault) bool {
	if _, isText := f.observed.(textFault); isText {
		return false
	}
	blamesExtension := baseOfSymbol(c.groups["symbol"]) != nil && c.groups["file"] != ""
	about := strings.Fields(c.about)
	switch {
	case c.names(f):
		return true
	case c.groups["lib"] != "":
		return false
	case slices.Contains(about, f.about):
		return true
	case blamesExtension || c.groups["wanted"] != "":
		return false // the line is exact, and is about something else
	case f.severity == info && f.kind != cpuOnlyBuild:
		return false // healthy machines have such notes too
	}
	return len(about) == 0 || f.about == ""
}

// closeness ranks the faults that fit a line.
func (c clue) closeness(f *fault) int {
	if c.names(f) {
		return 10 + f.severity.rank()
	}
	return f.severity.rank()
}

// remedy is the rule's way to mend a fault without gpuenv.
func (c clue) remedy() remedy {
	sentence, commands, hasCommands := strings.Cut(c.fix, ":\n")
	if !hasCommands {
		return advise(c.fill(sentence))
	}
	// A log may come from anybody, so nothing of it reaches a shell unquoted.
	for name, value := range c.groups {
		commands = strings.ReplaceAll(commands, "{"+name+"}", sh.Word(value))
	}
	return advise(c.fill(sentence), strings.Split(commands, "\n")...)
}

// observeInText makes an observation of a line that no fault of this machine accounts for.
func observeInText(p *picture, c clue, ranHere bool) observation {
	j := judgement{kind: c.alone, severity: c.severity, topic: c.fill(c.summary), about: c.about}
	if file := c.groups["file"]; file != "" {
		j.file = tidy(file)
	}
	switch {
	case c.groups["input"] != "":
		return missingInput{j, c}
	case c.groups["lib"] != "":
		return observeMissingInLog(p, c, ranHere)
	case runtimeOfVersion(c.groups["wanted"]) != "":
		return observeOldRuntime(c, j)
	case baseOfSymbol(c.groups["symbol"]) != nil:
		j.kind, j.severity = builtForOther, failure
		return extensionInLog{j, baseOfSymbol(c.groups["symbol"])}
	}
	o := textFault{judgement: j, clue: c}
	// A line that mostly has another cause clears the stack only where the library that it concerns was examined.
	if len(c.kinds) > 0 && c.alone == notTheStack {
		if o.isCleared = p.examinedAny(strings.Fields(c.about)); !o.isCleared && Kind(c.kinds[0]) != notTheStack {
			o.kind, o.severity = Kind(c.kinds[0]), warning
		}
	}
	return o
}

// examinedAny reports whether one of the components loads here. With none named, any does.
func (p *picture) examinedAny(components []string) bool {
	return slices.ContainsFunc(p.processes, func(proc *process) bool {
		return slices.ContainsFunc(proc.gpuLibraries(), func(o *loader.Object) bool {
			name := componentName(sonameOf(o))
			return name != "" && (len(components) == 0 || slices.Contains(components, name))
		})
	})
}

// textFault is a fault that nothing but a log's text speaks for.
type textFault struct {
	judgement
	clue      clue
	isCleared bool // the libraries that could have caused it were examined, and are sound
}

func (o textFault) describe(p *picture) description {
	c := o.clue
	d := summarise("%s", c.fill(c.summary))
	switch {
	case len(c.kinds) == 0 || c.alone == knownFault:
	case o.isCleared:
		d.say("the libraries here were checked, and fit together")
	case c.alone == notTheStack:
		d.say("the text cannot decide, and there is no such library here to check: run the doctor where it failed")
	case len(p.runs) == 0:
		d.say("nothing on this machine shows the cause: run the doctor where it failed, or as `gpuenv doctor -- COMMAND`")
	}
	if needed := version.Leading(c.groups["driver"]); !needed.IsZero() && !p.driver().IsZero() {
		if d.say("the driver here is %s", p.driver()); !p.driver().Less(needed) {
			return d.fix(advise("this driver is new enough, so run it again here; if it still fails, see which driver it gets",
				"gpuenv doctor -- COMMAND"))
		}
	}
	plain := c.remedy()
	if facts := o.hostFacts(p); facts != nil && plain.sentence != "" {
		plain.sentence += " (" + strings.Join(facts, "; ") + ")"
	}
	plain = p.onThisHost(o.kind, plain)
	return d.fix(o.lockRemedy(plain), plain)
}

// hostFacts puts numbers to a fix: which CUDA releases suit the GPU or the driver.
func (o textFault) hostFacts(p *picture) (facts []string) {
	if needed := o.clue.groups["driver"]; needed != "" {
		facts = append(facts, "it needs driver "+needed+" or later")
	}
	level := nvidia.ToolkitOfDriver(p.driver())
	if isAboutDriver := o.kind == ptxTooNew || o.kind == driverTooOld; isAboutDriver && !level.IsZero() {
		facts = append(facts, fmt.Sprintf("driver %s supports CUDA %s", p.driver(), level))
	}
	gpus := p.machine.Architectures()
	if sm, err := nvidia.ParseGPU("sm_" + strings.ReplaceAll(o.clue.groups["sm"], ".", "")); err == nil {
		gpus = []nvidia.SM{sm}
	} else if o.kind != archUnsupported {
		return facts
	}
	for _, sm := range gpus {
		switch firstCUDA, lastCUDA := sm.Toolkits(); {
		case !lastCUDA.IsZero():
			facts = append(facts, fmt.Sprintf("CUDA %s is the last for %s", lastCUDA, sm))
		case firstCUDA.Major() >= int(nvidia.NewestMajor())-1: // any build in use is newer than an older GPU
			facts = append(facts, fmt.Sprintf("%s came with CUDA %s", sm, firstCUDA))
		}
	}
	return facts
}

func (o textFault) lockRemedy(plain remedy) remedy {
	if len(o.clue.lock) == 0 {
		return remedy{}
	}
	r := remedy{sentence: "let gpuenv lock what it needs", lock: &lockRequest{}}
	if plain.sentence != "" {
		r = r.after(plain.sentence + "; or ")
	}
	for _, word := range filter(o.clue.lock, func(word string) bool { return word != "stack" }) {
		r.lock.specs = append(r.lock.specs, parseSpec(o.clue.fill(word)))
	}
	return r
}
