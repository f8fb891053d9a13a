package pydeps

import (
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
)

const uvSettingsFile = "uv.toml"

// offerAsUV offers the indexes of [tool.uv] or of a uv.toml, in the order in which uv searches them.
func offerAsUV(packages []frameworks.Package, settings value) {
	var backends, first, last []string
	for _, index := range settings.get("index").items() {
		switch {
		case index.get("explicit").isTrue():
		case index.get("default").isTrue():
			last = append(last, index.get("url").text())
		default:
			first = append(first, index.get("url").text())
		}
	}
	firstWins := true
	for _, table := range []value{settings, settings.get("pip")} {
		first = append(first, table.get("extra-index-url").texts()...)
		last = slices.Concat(last, table.get("index-url").texts(), table.get("find-links").texts())
		if backend := table.get("torch-backend").text(); backend != "" {
			backends = append(backends, "torch/"+backend)
		}
		firstWins = firstWins && !strings.HasSuffix(table.get("index-strategy").text(), "best-match")
	}
	offers := slices.Concat(backends, first, last)
	for i := range packages {
		p := &packages[i]
		hasOwnOffers := slices.ContainsFunc(p.Offers, func(index string) bool { return index != "" })
		if len(offers) > 0 && !hasOwnOffers {
			p.FirstOfferWins = firstWins
		}
	}
	offer(packages, offers)
}

// applyUVSettings offers the indexes of the project's uv.toml.
// It skips a project with locked or conda packages, which name their sources themselves.
func (r *reader) applyUVSettings(project *Project) error {
	isSettled := func(p frameworks.Package) bool { return p.Locked || p.Foreign == frameworks.Conda }
	if len(project.Packages) == 0 || slices.ContainsFunc(project.Packages, isSettled) {
		return nil
	}
	r.opened = openCounts{} // uv.toml is read even if the project's other files have reached the limit
	settings, err := r.toml(uvSettingsFile)
	if err != nil {
		return err
	}
	if !settings.exists() {
		project.Absent = slices.Sorted(slices.Values(append(project.Absent, uvSettingsFile)))
		return nil
	}
	project.Files = slices.Sorted(slices.Values(append(project.Files, uvSettingsFile)))
	offerAsUV(project.Packages, settings)
	return settings.err()
}
