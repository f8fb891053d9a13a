package manifest

import (
	"fmt"
	"strings"
)

// Template writes a new manifest. What is not known is shown as an example in a comment.
func Template(python Python, target Target) []byte {
	var text strings.Builder
	text.WriteString("# This project's GPU libraries. `gpuenv lock` solves them; commit this file and gpuenv.lock.\n")
	list := func(key string, values []string) {
		if len(values) > 0 {
			fmt.Fprintf(&text, "%s = %s\n", key, quotedList(values))
		}
	}
	if len(python.From) > 0 || python.Venv != "" || python.Discover {
		text.WriteString("\n[python]\n")
		list("from", python.From)
		if python.Discover {
			text.WriteString("discover = true  # read the dependency files once there are some\n")
		}
		list("extras", python.Extras)
		list("groups", python.Groups)
		if python.Venv != "" {
			fmt.Fprintf(&text, "venv = %q\n", python.Venv)
		}
	}
	text.WriteString("\n[libraries]\n")

	text.WriteString("\n# The machines that the lock must suit.\n[target]\n")
	var platforms []string
	for _, platform := range target.Platforms {
		platforms = append(platforms, string(platform))
	}
	list("platforms", platforms)
	if target.Driver.IsZero() {
		text.WriteString("# driver = \"535\"  # the oldest\n")
	} else {
		fmt.Fprintf(&text, "driver = %q  # the oldest\n", target.Driver)
	}
	if list("gpus", gpuNames(target.GPUs)); len(target.GPUs) == 0 {
		text.WriteString("# gpus = [\"A100\", \"sm_89\"]\n")
	}
	return []byte(text.String())
}

func gpuNames(gpus []GPU) (names []string) {
	for _, gpu := range gpus {
		names = append(names, gpu.Name)
	}
	return names
}
