package project

import (
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
)

// pythonIndexes lists the package indexes and pages of files that the dependency files name, with any secret.
// Folders, and the addresses of single files, are never asked.
func (p *Project) pythonIndexes() []string {
	var all []string
	add := func(text string) {
		isPage := !strings.HasSuffix(artifact.NewAddress(text).String(), ".whl")
		isNew := text != "" && !slices.Contains(all, text)
		if isNew && isPage && artifact.NewAddress(text).CheckURL() == nil {
			all = append(all, text)
		}
	}
	for _, env := range p.Manifest.Envs {
		for _, platform := range env.Target.Platforms {
			python, _ := p.readDependencies(env, platform) // files that cannot be read name nothing
			var last []string
			for _, dependency := range python.Packages {
				if dependency.Locked {
					continue
				}
				if add(dependency.Index); !slices.Equal(last, dependency.Offers) {
					last = dependency.Offers
					for _, offer := range last {
						add(offer)
					}
				}
			}
		}
	}
	return all
}

// PythonIndexes lists the indexes that the dependency files name. A lock asks them only with the Sources permission.
func (p *Project) PythonIndexes() []artifact.Address {
	var all []artifact.Address
	for _, text := range p.pythonIndexes() {
		all = append(all, artifact.NewAddress(text))
	}
	return all
}

func (p *Project) unaskedIndexes() []artifact.Address {
	return slices.DeleteFunc(p.PythonIndexes(), p.grant().mayAsk)
}

// allowedIndexes gives those that may be asked. A page that is named like a file is one of --find-links.
func (p *Project) allowedIndexes() (indexes, links []string) {
	g := p.grant()
	for _, text := range p.pythonIndexes() {
		switch address := artifact.NewAddress(text); {
		case !g.mayAsk(address):
		case strings.HasSuffix(address.String(), ".html"):
			links = append(links, text)
		default:
			indexes = append(indexes, text)
		}
	}
	return indexes, links
}
