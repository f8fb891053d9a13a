package activate

import (
	"fmt"
	"testing"

	"gpuenv/resolver/lockfile"
	"gpuenv/store"
)

func TestWhichPerHostPackagesAreDownloaded(t *testing.T) {
	for _, test := range []struct {
		name                         string
		provider                     lockfile.Provider
		required, hasChannel, stored bool
		want                         int
	}{
		{name: "optional, with a channel", provider: lockfile.FromConda, hasChannel: true, want: 1},
		{name: "optional, with no channel", provider: lockfile.FromConda},
		{name: "required, with no channel", provider: lockfile.FromConda, required: true, want: 1},
		{name: "an archive needs no channel", provider: lockfile.FromArchive, want: 1},
		{name: "stored already", provider: lockfile.FromArchive, required: true, stored: true},
	} {
		v := perHostView{
			wanted: []lockfile.Component{{Provider: test.provider}}, required: test.required, listings: []*store.Listing{nil},
		}
		if test.stored {
			v.listings[0] = &store.Listing{}
		}
		if got := (observation{hasChannel: test.hasChannel}).perHostDownloads(v); len(got) != test.want {
			t.Errorf("%s: %d downloads, want %d", test.name, len(got), test.want)
		}
	}
}

func TestPromptWaitsOnlyForARequiredPerHostPackage(t *testing.T) {
	for _, test := range []struct {
		name            string
		view            perHostView
		refused, awaits bool
	}{
		{name: "optional and missing"},
		{name: "required and missing", view: perHostView{required: true}, refused: true, awaits: true},
		{name: "stored", view: perHostView{required: true, folder: "/compat"}, awaits: true},
		{name: "built", view: perHostView{required: true, folder: "/compat", built: true}},
	} {
		o := compiling(fittingGCC)
		o.options.Purpose, o.lockedGCC.perHostView = toPrompt, test.view
		o.lockedGCC.release = "gcc 13.3.0"
		refusal := makePlan(o).refusal
		if refused := fmt.Sprint(refusal) == "gcc 13.3.0 is not downloaded yet"; refused != test.refused {
			t.Errorf("%s: the refusal is %v", test.name, refusal)
		}
		if got := o.awaitsPerHostView(); got != test.awaits {
			t.Errorf("%s: awaits is %v", test.name, got)
		}
	}
}
