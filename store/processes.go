package store

import (
	"os"
	"path"
	"strconv"
	"strings"
)

// namedByProcesses finds the views and objects of this store that a process on this machine uses.
// A process uses what it has mapped, and what its environment names, since it may open that later.
// The result has one process id for each name. Only the superuser sees other users' processes.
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
		// Another home may have a view of the same name. So the path before "store/v1" must lead to this store,
		// as the process sees the file system.
		isOurs := func(before string) bool {
			for start := len(before) - 1; start >= max(len(before)-4096, 0); start-- {
				if before[start] == '/' && (start == 0 || strings.IndexByte(" :=,", before[start-1]) >= 0) {
					info, err := os.Stat(process + "/root" + before[start:] + layout)
					if err == nil && os.SameFile(info, own) {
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
				item := itemAt(line[at:])
				isNew := item != "" && found[item] == 0
				if isNew && (strings.HasSuffix(before, s.home+"/") || isOurs(before)) {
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
