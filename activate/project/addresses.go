package project

import (
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
)

// Addresses says where a lock's archives are, with the secrets and the trust that a lock does not hold.
type Addresses struct {
	Index artifact.Address          // zero for a folder that the lock could not record
	PyPI  func() []artifact.Address // the indexes of wheels, in order; it may read pip's and uv's settings
	Conda artifact.Address          // zero where no channel may be read

	isPyPINamed bool
	archives    map[archiveKey]artifact.Address
}

// IndexesOf lists the indexes in which to look for a wheel, in order.
func (a Addresses) IndexesOf(wheel string) []artifact.Address {
	if project, _ := catalog.ProjectNamed(projectOf(wheel)); project.OffPyPI {
		// PyPI itself would only answer that it has no such file.
		return slices.DeleteFunc(slices.Clone(withNVIDIAs(a.PyPI(), a.isPyPINamed)), func(index artifact.Address) bool {
			return index.String() == publicPyPI && !a.isPyPINamed
		})
	}
	return a.PyPI()
}

// archiveKey has the digest, since two URLs may differ only in the query that a lock leaves out.
type archiveKey struct {
	url    string
	digest artifact.Digest
}

// Archive is where an [[archive]] is downloaded from. It is zero for any other component.
func (a Addresses) Archive(c lockfile.Component) artifact.Address {
	if address, ok := a.archives[archiveKey{artifact.NewAddress(c.URL).String(), c.Archive.Digest}]; ok {
		return address
	}
	return artifact.NewAddress(c.URL)
}

// Addresses completes a lock from the variables, the manifest and what the user has allowed.
func (p *Project) Addresses(lock *lockfile.Lock) Addresses {
	a := Addresses{Index: p.Settings.IndexAddress(), archives: map[archiveKey]artifact.Address{}}
	if a.Index.IsZero() {
		a.Index = p.trustIfAllowed(artifact.NewAddress(p.Origin(lock)))
	}
	a.PyPI, a.Conda = p.packageSources(p.replacesIndex(lock))
	a.isPyPINamed = !p.namedPyPI().IsZero()
	for _, env := range p.Manifest.Envs {
		for _, archive := range env.Archives {
			a.archives[archiveKey{archive.Address.String(), archive.Digest}] = p.trustIfAllowed(archive.Address)
		}
	}
	return a
}

// AddressesOf is Addresses where there is no lock, and only the index is known, as the store records it.
// The variables, and the project around Settings.Dir if there is one, supply what they can.
func AddressesOf(s Settings, index artifact.Address) Addresses {
	var a Addresses
	if p, err := Open(s); err == nil {
		a, index = p.Addresses(&lockfile.Lock{}), p.trustIfAllowed(index)
	} else {
		a.Index, a.isPyPINamed = s.IndexAddress(), !s.PyPI.IsZero()
		a.PyPI, a.Conda = (&Project{Settings: s, Manifest: &manifest.Manifest{}}).packageSources(!a.Index.IsZero())
	}
	if index.HasSecret() || a.Index.String() != index.String() {
		a.Index = index
	}
	return a
}
