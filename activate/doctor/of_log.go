package doctor

import "slices"

// OfLog lists the findings that account for a line of the log, the gravest first.
func (r *Report) OfLog() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return !f.happened })
}
