package resolver

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
)

// solveWithCompat solves for a target that allows a forward-compatibility driver. If the stack that this allows also
// runs on the target's own driver, it solves for that driver instead, which can change the CUDA minor.
func (s *solver) solveWithCompat() (lockfile.Stack, error) {
	if stack, ok := s.solveOverCompat(); ok {
		return stack, nil
	}
	stack, err := s.solve()
	failure, isConflict := errors.AsType[*Conflict](err)
	if !isConflict || s.Env.Target.Driver.IsZero() {
		return stack, err
	}
	drivers, obstacle := s.compatDrivers()
	switch isDriversFault := s.isSolvable(s.withDriver(version.Version{})); {
	case isDriversFault && len(drivers) > 0:
		const format = "the compatibility driver that suits the target, %v, runs only CUDA %d"
		obstacle = fmt.Sprintf(format, drivers[0].Version, drivers[0].CUDA.Major())
		fallthrough
	case isDriversFault:
		failure.reasons = append(failure.reasons, s.compatLine(obstacle))
	case len(drivers) > 0:
		return s.withCompatDriver(drivers[0]).solve()
	}
	return stack, err
}

func (s *solver) compatLine(obstacle string) line {
	return line{s.Env.Target.CompatAt, "allows a compatibility driver, but " + obstacle}
}

// withCompatDriver returns a solver whose target has that compatibility driver in the place of its own.
func (s *solver) withCompatDriver(driver lockfile.Compat) *solver {
	return newSolver(s.withDriver(driver.Version), s.available)
}

// withDriver replaces the target's driver. A request that names none allows any, and stays as it is.
func (r Request) withDriver(driver version.Version) Request {
	if !r.Env.Target.Driver.IsZero() {
		r.Env.Target.Driver = driver
	}
	return r
}

// solveOverCompat finds a stack that the target's oldest driver can run only through a compatibility driver.
func (s *solver) solveOverCompat() (lockfile.Stack, bool) {
	drivers, _ := s.compatDrivers()
	for _, driver := range drivers {
		other := s.withCompatDriver(driver)
		found := other.search()
		if found == nil {
			continue
		}
		stack := other.finish(found)
		oldest := s.Env.Target.Driver.Major()
		if oldest == 0 {
			oldest = slices.Min(driver.Branches)
		}
		if oldest < stack.MinDriver.Major() && !driver.Version.Less(stack.MinDriver) {
			stack.Demands, stack.Compat = s.demands(), &driver
			return stack, true
		}
	}
	return lockfile.Stack{}, false
}

// compatDrivers lists those that suit the target, the best first, or says why there is none.
// The one that is locked stays. NVIDIA's archives come before conda-forge's packages, which lack some parts.
func (s *solver) compatDrivers() (drivers []lockfile.Compat, obstacle string) {
	if s.keepsCompat() {
		drivers = append(drivers, *s.Previous.Compat)
	}
	for _, b := range slices.Backward(s.available.catalog.CompatDrivers()) {
		if driver, ok := perhost.Matrix(b.Version); ok && b.Platform == s.Platform && b.Unusable == "" {
			driver.Artifact = artifact.Artifact{Kind: artifact.KindArchive, Archive: b.Archive}
			drivers = append(drivers, driver)
		}
	}
	if drivers = append(drivers, perhost.Drivers(s.Platform)...); len(drivers) == 0 {
		return nil, "none is known for " + string(s.Platform)
	}
	target := s.Env.Target
	if branch := target.Driver.Major(); branch != 0 {
		drivers = filter(drivers, func(d lockfile.Compat) bool {
			return slices.Contains(d.Branches, branch) && branch < d.Version.Major()
		})
		if len(drivers) == 0 {
			return nil, fmt.Sprintf("none is known that runs over driver %d", branch)
		}
	}
	for _, gpu := range target.GPUs {
		if perhost.IsConsumerGPU(gpu.Name) {
			return nil, "none works on a consumer GPU such as the " + gpu.Name
		}
		supportsGPU := func(d lockfile.Compat) bool { return !perhost.HasDropped(d.Version, gpu.SM) }
		if drivers = filter(drivers, supportsGPU); len(drivers) == 0 {
			return nil, "none supports the " + gpu.Name
		}
	}
	return drivers, ""
}

// keepsCompat is false for a locked archive that the index does not have, as after a change of index.
func (s *solver) keepsCompat() bool {
	if s.Previous == nil || s.Previous.Compat == nil || s.Upgrade.covers(lockfile.CompatName) {
		return false
	}
	locked := s.Previous.Compat.Artifact
	if locked.Kind == artifact.KindConda {
		return hasOwnFile(s.Previous.Compat) && !differsFromTable(locked, s.Platform)
	}
	return slices.ContainsFunc(s.available.catalog.CompatDrivers(), func(b catalog.Build) bool {
		return b.Archive == locked.Archive
	})
}

// overCompat replaces the target's driver with its best compatibility driver, if it may have one.
func (r Request) overCompat() Request {
	if !r.Env.Target.Compat {
		return r
	}
	s := &solver{Request: r, available: &platformCatalog{catalog: &catalog.Catalog{}}}
	if drivers, _ := s.compatDrivers(); len(drivers) > 0 {
		return r.withDriver(drivers[0].Version)
	}
	return r
}

// compatFix offers compat = true where that ends a conflict.
func (s *solver) compatFix() []fix {
	if s.Env.Target.Compat {
		return nil
	}
	stack, ok := s.solveOverCompat()
	if !ok || s.lockGCC(&stack) != nil {
		return nil
	}
	return []fix{allowCompat{stack.Compat.Version, s.Env.Target}}
}

// unrequestedCompat finds a driver that only the lock names.
func unrequestedCompat(r Request, stack *lockfile.Stack) []string {
	if stack.Compat == nil || r.Env.Target.Compat {
		return nil
	}
	return []string{fmt.Sprintf("the lock has %v, and [target] has no compat = true", stack.Compat)}
}

// CompatBounds is Bounds for the stack's forward-compatibility driver.
func CompatBounds(r Request, stack *lockfile.Stack) []string {
	target := r.Env.Target
	bounds := []string{
		line{target.CompatAt, "allows a compatibility driver"}.String(),
		"the stack needs driver " + stack.MinDriver.String() + " or newer",
	}
	if !target.Driver.IsZero() {
		bounds = append(bounds, line{target.DriverAt, "targets driver " + target.Driver.String()}.String())
	}
	return append(bounds, "it runs over the branches "+
		strings.ReplaceAll(strings.Trim(fmt.Sprint(stack.Compat.Branches), "[]"), " ", ", "))
}
