package nvidia

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/table"
)

// Reading is what the name of a GPU means in a manifest.
type Reading struct {
	SM SM
	// Doubt is set where release 0.1.0 read the name otherwise than ParseGPU does, and says what to write instead.
	// SM is then the reading of that release, which its locks hold.
	Doubt error
}

// ReadStoredGPU is ParseGPU for a name that release 0.1.0 may have locked.
func ReadStoredGPU(text string) (Reading, error) {
	sm, err := ParseGPU(text)
	old := firstReleaseReading(nameTokens(text))
	if old == 0 || old == sm {
		return Reading{SM: sm}, err
	}
	if err == nil {
		err = fmt.Errorf("%q is %s, but release 0.1.0 took it for %s: write its architecture", text, sm, old)
	}
	return Reading{SM: old, Doubt: err}, nil
}

//go:embed data/gpus_first_release.tsv
var firstReleaseTable string

var firstReleaseArchitectures = sync.OnceValue(func() []architecture {
	return table.Read(firstReleaseTable, func(row table.Row) architecture {
		return architecture{sm: smCell(row, "sm"), products: strings.Split(row.Text("products"), ", ")}
	})
})

// firstReleaseReading is the architecture of the longest product that stands in a name, or 0.
func firstReleaseReading(name []string) SM {
	var found SM
	var longest int
	for _, a := range firstReleaseArchitectures() {
		for _, product := range a.products {
			words := nameTokens(product)
			for i := 0; i+len(words) <= len(name); i++ {
				if len(product) > longest && slices.EqualFunc(name[i:i+len(words)], words, matchesToken) {
					found, longest = a.sm, len(product)
				}
			}
		}
	}
	return found
}
