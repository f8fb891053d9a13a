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
	var found SM
	var longest int
	for _, a := range architectures() {
		for _, product := range a.products {
			if len(product) > longest && containsProduct(name, nameTokens(product)) {
				found, longest = a.sm, len(product)
			}
		}
	}
	if found == 0 {
		return 0, fmt.Errorf("%q is not a GPU that gpuenv knows: write a product such as \"A100\" or \"RTX 4090\", or its architecture, such as \"sm_89\"", text)
	}
	return found, nil
}

// nameTokens splits a product name into words, so that "RTX4090Ti" and "rtx 4090 ti" are alike.
func nameTokens(name string) []string {
	spaced := strings.NewReplacer("rtx", " rtx ", "gtx", " gtx ", "0ti", "0 ti").Replace(strings.ToLower(name))
	return strings.FieldsFunc(spaced, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func containsProduct(name, product []string) bool {
	for i := 0; i+len(product) <= len(name); i++ {
		if slices.EqualFunc(name[i:i+len(product)], product, matchesToken) {
			return true
		}
	}
	return false
}

func matchesToken(token, pattern string) bool {
	return slices.EqualFunc([]byte(token), []byte(pattern), func(have, want byte) bool {
		return have == want || want == 'x' && '0' <= have && have <= '9' && strings.Contains(pattern, "0")
	})
}
