package pydeps

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// isLocation reports whether a line of a requirements file may be a URL or a path.
func isLocation(text string) bool {
	first, _, _ := strings.Cut(text, ";")
	first, _, _ = strings.Cut(first, "[")
	first = strings.TrimSpace(first)
	starts := func(prefix string) bool { return strings.HasPrefix(first, prefix) }
	ends := func(suffix string) bool { return strings.HasSuffix(first, suffix) }
	isPath := strings.ContainsAny(first, `/\`) || slices.ContainsFunc([]string{".", "${", "file:"}, starts)
	return isPath || slices.ContainsFunc([]string{".whl", ".tar.gz", ".zip"}, ends)
}

// parseLocation reads a requirement that is only a URL or a path, with extras and a marker. Its name may stay empty.
func parseLocation(text string) (r pypi.Requirement, err error) {
	location, marker, hasMarker := pypi.CutURLMarker(text)
	if !hasMarker && !strings.Contains(text, "://") {
		location, marker, hasMarker = strings.Cut(text, ";")
	}
	if hasMarker {
		if r.Marker, err = pypi.ParseMarker(marker); err != nil {
			return r, err
		}
	}
	r.URL = strings.TrimSpace(location)
	if start := strings.LastIndex(r.URL, "["); start > 0 && strings.HasSuffix(r.URL, "]") {
		r.URL, r.Extras = r.URL[:start], normalized(strings.Split(r.URL[start+1:len(r.URL)-1], ","))
	}
	if strings.ContainsAny(r.URL, " \t") && strings.Contains(r.URL, "://") {
		return r, fmt.Errorf("there is more than a URL on the line")
	}
	if file, _, isWheel := strings.Cut(path.Base(r.URL), ".whl"); isWheel {
		name, _, _ := strings.Cut(file, "-")
		r.Name = pypi.Normalize(name)
	}
	if _, egg, ok := strings.Cut(r.URL, "egg="); ok {
		egg, _, _ = strings.Cut(egg, "&")
		if named, err := pypi.ParseRequirement(egg); err == nil {
			r.Name, r.Extras = named.Name, append(r.Extras, named.Extras...)
		}
	}
	return r, nil
}

// startOf gives the folder that a path in a requirements file is relative to. pip uses its working folder.
// That is taken to be the project's root, unless the path leads to a package only from the file's own folder.
func (r *reader) startOf(location, file string) string {
	leadsToPackage := func(dir string) bool {
		name, inside := locate(dir, strings.TrimPrefix(location, "file:"))
		return inside && slices.ContainsFunc([]string{"", "pyproject.toml", "setup.py"}, func(base string) bool {
			return isRegular(r.fsys, path.Join(name, base))
		})
	}
	if location == "" || r.asFirstRelease {
		return "."
	}
	if leadsToPackage(".") || !leadsToPackage(path.Dir(file)) {
		return "."
	}
	r.WorkingFolder = path.Dir(file)
	return r.WorkingFolder
}

// resolve gives the packages that a requirement stands for: itself, or what a folder of the project needs.
func (r *reader) resolve(requirement pypi.Requirement, dir string, at problem.Position) ([]frameworks.Package, error) {
	p := frameworks.Package{
		Name: requirement.Name, Extras: requirement.Extras, Specifier: requirement.Specifier, At: at, Direct: true,
	}
	if requirement.URL == "" {
		return []frameworks.Package{p}, nil
	}
	location, _, _ := strings.Cut(requirement.URL, "#")
	location, _, _ = strings.Cut(location, "?")
	if plain, err := url.PathUnescape(location); err == nil {
		location = plain
	}
	base := path.Base(strings.ReplaceAll(location, `\`, "/"))
	if stem, isWheel := strings.CutSuffix(base, ".whl"); isWheel {
		return r.wheel(p, location, stem)
	}
	local := strings.TrimPrefix(strings.TrimPrefix(location, "file:///${PROJECT_ROOT}/"), "file:")
	if folder, inside := locate(dir, local); inside && !strings.Contains(local, "://") {
		r.Folders = append(r.Folders, Folder{folder, requirement.Extras})
		if packages, found, err := r.readLocalProject(folder, requirement.Extras, at); found || err != nil {
			return packages, err
		}
	}
	if p.Name == "" {
		// A repository is usually named for its package.
		repository, _, _ := strings.Cut(base, "@")
		if p.Name = pypi.Normalize(strings.TrimSuffix(repository, ".git")); !strings.HasPrefix(location, "git+") {
			if strings.Contains(local, "://") {
				r.Archives = append(r.Archives, requirement.URL)
			}
			return nil, nil
		}
	}
	if p.Foreign = frameworks.Source; strings.Contains(local, "://") {
		p.URL = requirement.URL
	}
	return []frameworks.Package{p}, nil
}

// wheel reads a file name such as torch-2.5.1+cu124-cp312-cp312-linux_x86_64. One for another system installs nothing.
func (r *reader) wheel(p frameworks.Package, location, stem string) ([]frameworks.Package, error) {
	parts := strings.Split(stem, "-")
	if len(parts) < 5 {
		cause := fmt.Errorf("a wheel's name has a package, a version and three tags")
		return nil, badRequirement(p.At, stem+".whl", cause)
	}
	p.Name, p.Index = pypi.Normalize(parts[0]), location
	system := parts[len(parts)-1]
	isForThisMachine := strings.Contains(system, "linux") && strings.Contains(system, r.env.Machine)
	if system != "any" && !isForThisMachine {
		return nil, nil
	}
	v, err := pypi.ParseVersion(parts[1])
	if err == nil {
		p.Specifier = pypi.Exactly(v)
	} else if frameworks.Knows(p.Name) {
		return nil, badRequirement(p.At, stem+".whl", err)
	}
	return []frameworks.Package{p}, nil
}

func localKey(folder string, extras []string) string {
	return folder + "[" + strings.Join(extras, ",") + "]"
}

// readLocalProject reads the pyproject.toml or the setup files in a folder of the project, if there are any.
func (r *reader) readLocalProject(
	folder string, extras []string, at problem.Position,
) (packages []frameworks.Package, found bool, err error) {
	key := localKey(folder, extras)
	if r.followed[key] {
		return nil, true, nil
	}
	document, err := r.toml(path.Join(folder, "pyproject.toml"))
	if err != nil || !document.exists() && len(r.setupFiles(folder)) == 0 {
		return nil, false, err
	}
	if len(r.followed) >= maxFiles {
		return nil, false, problem.BadInput("%s: more than %d local packages", at, maxFiles).
			Hint("name a lockfile in from under [python]")
	}
	if r.followed[key] = true; !document.exists() {
		return r.setupPackages(folder, extras), true, nil
	}
	packages, err = r.projectPackages(document, selection{extras: extras})
	return packages, true, err
}
