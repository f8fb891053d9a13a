package isolate

import (
	"maps"
	"slices"
)

// launch is all that passes from Run to Resume.
type launch struct {
	Jail
	program string
	argv    []string
}

// words encodes the launch as command-line arguments.
// Unlike a pipe, those use none of the program's file descriptors, and unlike JSON they hold any bytes.
func (l launch) words() []string {
	words := []string{l.View, l.Driver, l.program}
	for _, layer := range l.Layers {
		words = append(words, "layer", layer)
	}
	for _, file := range slices.Sorted(maps.Keys(l.Wheels)) {
		words = append(words, "wheel", file, l.Wheels[file])
	}
	return slices.Concat(words, []string{"--"}, l.argv)
}

func parseLaunch(words []string) (l launch, ok bool) {
	if len(words) < 3 {
		return l, false
	}
	l.View, l.Driver, l.program, l.Wheels = words[0], words[1], words[2], map[string]string{}
	for words = words[3:]; len(words) >= 2; {
		switch {
		case words[0] == "--":
			l.argv = words[1:]
			return l, true
		case words[0] == "layer":
			l.Layers, words = append(l.Layers, words[1]), words[2:]
		case words[0] == "wheel" && len(words) >= 3:
			l.Wheels[words[1]], words = words[2], words[3:]
		default:
			return l, false
		}
	}
	return l, false
}
