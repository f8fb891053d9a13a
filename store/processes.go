package store

import (
	"os"
	"path"
	"strconv"
	"strings"
)

// namedByProcesses finds the views and objects of this store that a process on this machine has mapped, or
// has in its environment and so may yet open. It gives a process for each name. Only root sees other users'.
func (s *Store) namedByProcesses() map[string]int {
	found := map[string]int{}
	own, err := os.Stat(string(s.own))
	if err != nil {
		return found
	}
	pids, _ := namesIn("/proc")
	for _, name := range pids {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		process := "/proc/" + name
		// The text before the layout's folder must lead here, as the process sees it: other homes have equal views.
		isOurs := func(before string) bool {
			for start := len(before) - 1; start >= max(len(before)-4096, 0); start-- {
				if before[start] == '/' && (start == 0 || strings.IndexByte(" :=,", before[start-1]) >= 0) {
					if info, err := os.Stat(process + "/root" + before[start:] + layout); err == nil && os.SameFile(info, own) {
						return true
					}
				}
			}
			return false
		}
		for line := range strings.FieldsFuncSeq(textOf(process), func(r rune) bool { return r == 0 || r == '\n' }) {
			for at := 0; ; {
				next := strings.Index(line[at:], "/"+layout+"/")
				if next < 0 {
					break
				}
				before := line[:at+next+1]
				at = len(before) + len(layout)
				if item := itemAt(line[at:]); item != "" && found[item] == 0 && (strings.HasSuffix(before, s.home+"/") || isOurs(before)) {
					found[item] = pid
				}
			}
		}
	}
	return found
}

func textOf(process string) string {
	cwd, _ := os.Readlink(process + "/cwd")
	parts := []string{cwd}
	for _, name := range []string{"maps", "environ", "cmdline"} {
		data, _ := os.ReadFile(process + "/" + name)
		parts = append(parts, string(data))
	}
	return strings.Join(parts, "\n")
}

// itemAt reads the name in "/views/NAME..." or "/objects/ab/DIGEST...".
func itemAt(text string) string {
	if view, ok := viewOf(layout + text); ok && strings.HasPrefix(text, "/views/") {
		return view
	}
	if length := len("/objects/ab/") + 64; strings.HasPrefix(text, "/objects/") && len(text) >= length {
		return path.Base(text[:length])
	}
	return ""
}
