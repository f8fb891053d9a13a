package install

import (
	"slices"
	"strings"
)

// The user's arguments go to the installer's main run. The few that say where packages come from, or
// that nothing is to change, must reach the runs before and after it too.

func sourceArgs(args []string) []string {
	valued := "-i --index-url --extra-index-url -f --find-links --index --default-index" +
		" --trusted-host --allow-insecure-host --index-strategy --cert --proxy"
	return pick(args, valued, "--no-index --offline --refresh")
}

func sharedArgs(args []string) []string {
	others := pick(args, "--cache-dir --link-mode", "--no-cache --no-cache-dir --no-compile --dry-run")
	return append(sourceArgs(args), others...)
}

// pick keeps some options, with their values. valued and switches list option names between spaces.
func pick(args []string, valued, switches string) []string {
	var picked []string
	for i, arg := range args {
		name, _, hasValue := strings.Cut(arg, "=")
		switch takesValue := slices.Contains(strings.Fields(valued), name); {
		case takesValue && !hasValue && i+1 < len(args):
			picked = append(picked, arg, args[i+1])
		case takesValue && hasValue, slices.Contains(strings.Fields(switches), arg):
			picked = append(picked, arg)
		}
	}
	return picked
}

func hasOption(args []string, names ...string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(names, name)
	})
}

func (o Options) isDryRun() bool { return hasOption(o.Args, "--dry-run") }
