package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpuenv/activate/doctor/internal/redact"
	"gpuenv/activate/environ"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/report"
	"gpuenv/resolver/frameworks"
)

// background is what a bug report says beyond the findings.
type background struct {
	packages, locked, variables []string
	caller, examined            environ.Env // they differ for another user's process
}

// reportedVariables are those that steer the loader, the compilers and the choice of GPUs. * is a wildcard.
var reportedVariables = []string{
	"LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_VISIBLE_DEVICES", "CUDAHOSTCXX",
	"CUDNN_*", "NCCL_DEBUG", "NCCL_*_DISABLE", "NCCL_P2P_*", "NVCC_*", "NVIDIA_VISIBLE_DEVICES",
	"NVIDIA_DRIVER_CAPABILITIES", "XLA_FLAGS", "CC", "CXX",
}

func (p *picture) background() background {
	b := background{caller: p.caller, examined: p.env}
	usesGPU := map[string]bool{}
	for _, proc := range p.processes {
		for _, s := range proc.subjects {
			usesGPU[s.dist.Name] = true
		}
	}
	matters := func(d pyenv.Distribution) bool {
		return usesGPU[d.Name] || isNVIDIAWheel(d.Name) || frameworks.Knows(d.Name)
	}
	if p.python.exists() {
		b.packages = []string{"python " + cmp.Or(p.python.Version.String(), "of unknown version")}
	}
	for _, d := range filter(p.python.installed, matters) {
		b.packages = append(b.packages, d.String())
	}
	if stack := p.stack(); stack != nil {
		for _, f := range stack.Frameworks {
			b.locked = append(b.locked, strings.TrimSpace(f.Name+" "+f.Version+" "+f.Variant))
		}
		for _, c := range stack.Components {
			b.locked = append(b.locked, c.String())
		}
	}
	for _, pair := range p.env.Pairs() {
		if name, _, _ := strings.Cut(pair, "="); matchesAny(reportedVariables, name) {
			b.variables = append(b.variables, pair)
		}
	}
	return b
}

// WriteMarkdown writes the report for a public bug tracker, without user names, host names and secrets.
// release is gpuenv's own.
func (r *Report) WriteMarkdown(w io.Writer, release string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "## gpuenv doctor\n\n%s\n", r.Verdict)
	if r.Likeliest != "" {
		text.WriteString("\nIts likeliest line:\n" + fenced(r.Likeliest))
	}
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "\n### %s: %s\n", f.Severity, f.Kind)
		text.WriteString(fenced(slices.Concat([]string{f.Summary}, indented(f.Evidence),
			strings.Split("fix: "+f.Fix, "\n"))...))
	}
	text.WriteString("\n### Checked\n" + fenced(append([]string{"gpuenv " + release}, r.Checked...)...))
	for _, section := range []struct {
		title string
		lines []string
	}{
		{"Probes", r.probeLines()}, {"Loaded", r.libraryLines(true, false)},
		{"Would load", r.libraryLines(false, false)},
		{"Packages", r.background.packages}, {"Locked", r.background.locked}, {"Variables", r.background.variables},
	} {
		if len(section.lines) > 0 {
			fmt.Fprintf(&text, "\n<details><summary>%s</summary>\n%s\n</details>\n", section.title,
				fenced(section.lines...))
		}
	}
	return writePlain(w, redact.New(r.background.identity()).Text(text.String()))
}

func (b background) identity() redact.Identity {
	all, theirs := redact.Local(b.caller), redact.Local(b.examined)
	all.Users, all.Hosts = appendOnce(all.Users, theirs.Users...), appendOnce(all.Hosts, theirs.Hosts...)
	all.Secrets = appendOnce(all.Secrets, theirs.Secrets...)
	return all
}

func indented(lines []string) (all []string) {
	for _, line := range lines {
		all = append(all, "  "+line)
	}
	return all
}

// fenced makes a code block, so that nothing from a log or a file's name is taken for Markdown.
func fenced(lines ...string) string {
	var body strings.Builder
	for _, line := range lines {
		body.WriteString(report.Line(line) + "\n")
	}
	fence := "```"
	for strings.Contains(body.String(), fence) {
		fence += "`"
	}
	return "\n" + fence + "text\n" + body.String() + fence + "\n"
}
