package nvidia

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// SM is a GPU architecture: 86 is compute capability 8.6. 0 means unknown.
type SM int

func (sm SM) String() string { return "sm_" + strconv.Itoa(int(sm)) }

// RunsOn reports whether machine code built for sm runs on gpu: the same major, and no higher minor.
func (sm SM) RunsOn(gpu SM) bool { return sm/10 == gpu/10 && sm <= gpu }

// MarshalText implements encoding.TextMarshaler.
func (sm SM) MarshalText() ([]byte, error) { return []byte(sm.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (sm *SM) UnmarshalText(text []byte) (err error) {
	*sm, err = ParseGPU(string(text))
	return err
}

type architecture struct {
	sm          SM
	first, last version.Version
	products    []string
	isTegra     bool
}

//go:embed data/gpus.tsv
var gpuTable string

var architectures = sync.OnceValue(func() []architecture {
	return table.Read(gpuTable, func(row table.Row) architecture {
		a := architecture{sm: smCell(row, "sm"), isTegra: row.Yes("tegra")}
		a.first, _ = version.Parse(row.Text("first"))
		a.last, _ = version.Parse(row.Text("last"))
		if products := row.Text("products"); products != "" {
			a.products = strings.Split(products, ", ")
		}
		return a
	})
})

func smCell(row table.Row, column string) SM {
	number, _ := strconv.Atoi(row.Text(column))
	return SM(number)
}

// Architectures lists the known architectures, oldest first.
func Architectures() []SM {
	var all []SM
	for _, a := range architectures() {
		all = append(all, a.sm)
	}
	return all
}

// Toolkits gives the first and last CUDA major.minor that compile for sm. Zero means no known bound.
func (sm SM) Toolkits() (first, last version.Version) {
	for _, a := range architectures() {
		if a.sm == sm {
			return a.first, a.last
		}
	}
	return first, last
}

// FirstToolkitThatRuns is the first toolkit whose machine code runs on the GPU.
// Code for sm_80 runs on sm_89, so there it is 11.0 and not 11.8.
func (sm SM) FirstToolkitThatRuns() version.Version {
	for _, a := range architectures() {
		if a.sm.RunsOn(sm) {
			return a.first
		}
	}
	return version.Version{}
}

// IsTegra reports whether only NVIDIA's systems on a chip, such as Jetson, have the architecture.
func (sm SM) IsTegra() bool {
	return slices.ContainsFunc(architectures(), func(a architecture) bool { return a.sm == sm && a.isTegra })
}

// ParseGPU reads "sm_86", a compute capability such as "8.6", or a product name such as "NVIDIA A100-SXM4-40GB".
func ParseGPU(text string) (SM, error) {
	digits := strings.ToLower(strings.TrimSpace(text))
	for _, prefix := range []string{"sm_", "sm-", "sm", "compute_"} {
		digits = strings.TrimPrefix(digits, prefix)
	}
	digits = strings.Replace(strings.TrimRight(digits, "af"), ".", "", 1)
	if number, err := strconv.Atoi(digits); err == nil && number >= 30 && number < 300 {
		return SM(number), nil
	}
	name := nameTokens(text)
	found := productsIn(name)
	if len(found) == 0 {
		found = productsAround(name)
		if len(architecturesOf(found)) < 2 {
			return 0, fmt.Errorf(`%q is not a GPU that gpuenv knows: write a product such as "A100" or "RTX 4090", `+
				`or its architecture, such as "sm_89"`, text)
		}
	}
	if len(architecturesOf(found)) > 1 {
		var meanings []string
		for _, m := range found {
			meanings = append(meanings, fmt.Sprintf("%s (%s)", m.name, m.sm))
		}
		const format = "%q can mean %s: write one GPU's whole name, or its architecture"
		return 0, fmt.Errorf(format, text, strings.Join(meanings, " or "))
	}
	return found[0].sm, nil
}

// match is a product of the table that a name fits.
type match struct {
	sm         SM
	name       string // the product, with the name's digits
	start, end int    // the words of the name that it covers
}

func architecturesOf(matches []match) map[SM]bool {
	all := map[SM]bool{}
	for _, m := range matches {
		all[m.sm] = true
	}
	return all
}

// productsIn lists the products that stand whole in a name. One that lies within a longer one does not count.
func productsIn(name []string) []match {
	var all []match
	for _, a := range architectures() {
		for _, product := range a.products {
			words := nameTokens(product)
			for i := 0; i+len(words) <= len(name); i++ {
				if own := name[i : i+len(words)]; slices.EqualFunc(own, words, matchesToken) {
					all = append(all, match{a.sm, spelled(product, own), i, i + len(words)})
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(m match) bool {
		return slices.ContainsFunc(all, func(other match) bool {
			return other.start <= m.start && m.end <= other.end && other.end-other.start > m.end-m.start
		})
	})
}

// productsAround lists the products that have every word of a name and more, as "Quadro RTX 5000" has of "RTX 5000".
func productsAround(name []string) []match {
	isMaker := func(word string) bool { return word == "nvidia" || word == "geforce" }
	if name = slices.DeleteFunc(slices.Clone(name), isMaker); len(name) < 2 {
		return nil
	}
	var all []match
	for _, a := range architectures() {
		for _, product := range a.products {
			lacks := func(word string) bool {
				return !slices.ContainsFunc(nameTokens(product), func(own string) bool {
					return matchesToken(word, own)
				})
			}
			if !slices.ContainsFunc(name, lacks) {
				all = append(all, match{sm: a.sm, name: spelled(product, name)})
				break
			}
		}
	}
	return all
}

// spelled puts the digits of a name in the place of a product's wildcards.
func spelled(product string, name []string) string {
	words := strings.Fields(product)
	for i, word := range words {
		pattern := strings.ToLower(word)
		fillsWildcard := func(own string) bool { return own != pattern && matchesToken(own, pattern) }
		if j := slices.IndexFunc(name, fillsWildcard); j >= 0 {
			words[i] = strings.ToUpper(name[j])
		}
	}
	return strings.Join(words, " ")
}

// nameTokens splits a product name into words, so that "RTX4090Ti" and "rtx 4090 ti" are alike.
func nameTokens(name string) []string {
	spaced := strings.NewReplacer("rtx", " rtx ", "gtx", " gtx ", "0ti", "0 ti").Replace(strings.ToLower(name))
	return strings.FieldsFunc(spaced, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// matchesToken compares a word with one of the table's. In a word with a 0, x is any digit and n is any but 0.
func matchesToken(token, pattern string) bool {
	hasWildcards := strings.Contains(pattern, "0")
	return slices.EqualFunc([]byte(token), []byte(pattern), func(have, want byte) bool {
		isDigit := '0' <= have && have <= '9'
		fillsWildcard := want == 'x' || want == 'n' && have != '0'
		if hasWildcards && isDigit && fillsWildcard {
			return true
		}
		return have == want
	})
}
