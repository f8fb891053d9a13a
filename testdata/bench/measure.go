package main

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// tool is a command line with its folder and its additions to the environment.
type tool struct {
	dir  string
	env  []string
	argv []string
}

func command(argv ...string) tool { return tool{argv: argv} }

func (t tool) with(args ...string) tool {
	t.argv = slices.Concat(t.argv, args)
	return t
}

func (t tool) in(dir string) tool {
	t.dir = dir
	return t
}

type sample struct {
	wall, cpu time.Duration
	memory    int64 // peak resident bytes
	output    string
}

func (t tool) run() sample {
	cmd := exec.Command(t.argv[0], t.argv[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "GPUENV_") })
	cmd.Dir, cmd.Env = t.dir, slices.Concat(inherited, t.env)
	// A pipe's reader would take a core from a run that lasts a few milliseconds.
	said := must(os.CreateTemp("", "bench-"))
	defer os.Remove(said.Name())
	defer said.Close()
	cmd.Stdout, cmd.Stderr = said, said
	start := time.Now()
	err := cmd.Run()
	wall := time.Since(start)
	output := must(os.ReadFile(said.Name()))
	if err != nil {
		panic(fmt.Errorf("%s: %w\n%s", strings.Join(t.argv, " "), err, output))
	}
	state := cmd.ProcessState
	return sample{wall, state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss << 10, string(output)}
}

// cold empties the folders, and lets the disk finish the last tool's writes, before it runs t.
func (t tool) cold(name string, folders ...string) sample {
	for _, folder := range folders {
		check(os.RemoveAll(folder))
	}
	syscall.Sync()
	busy, waiting := machineTime()
	s := t.run()
	busyAfter, waitingAfter := machineTime()
	log.Printf("%-12s %v, %v of CPU, %d MB; %v of CPU elsewhere, %v waiting for the disk", name, rounded(s.wall), rounded(s.cpu), s.memory/1e6,
		rounded(max(busyAfter-busy-s.cpu, 0)), rounded(waitingAfter-waiting))
	return s
}

// machineTime is what all cores have spent so far. It shows whether a run was disturbed.
func machineTime() (busy, waiting time.Duration) {
	var user, nice, system, idle, iowait, irq, softirq, steal time.Duration
	must(fmt.Sscanf(string(must(os.ReadFile("/proc/stat"))), "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal))
	const tick = 10 * time.Millisecond
	return (user + nice + system + irq + softirq + steal) * tick, iowait * tick
}

// medians takes turns among the measures, so that a busy spell hurts them alike.
func medians(rounds int, measures ...func(round int) sample) []sample {
	samples := make([][]sample, len(measures))
	for round := range rounds {
		for i, measure := range measures {
			samples[i] = append(samples[i], measure(round))
		}
	}
	var middle []sample
	for _, all := range samples {
		slices.SortFunc(all, func(a, b sample) int { return int(a.wall - b.wall) })
		middle = append(middle, all[len(all)/2])
	}
	return middle
}

func rounded(d time.Duration) time.Duration {
	if d > time.Second {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(100 * time.Microsecond)
}

// compare adds a row to the table. A target of 0 is none.
func (b *bench) compare(measure string, ours sample, peer string, theirs sample, target float64) {
	ratio := float64(ours.wall) / float64(theirs.wall)
	goal := "\t"
	if target > 0 {
		goal = fmt.Sprintf("%g\t%s", target, verdict(ratio <= target))
	}
	fmt.Fprintf(b.table, "%s\t%v\t%v\t%s\t%.3f\t%s\n", measure, rounded(ours.wall), rounded(theirs.wall), peer, ratio, goal)
}

func (b *bench) bound(measure string, bytes, limit int64) {
	fmt.Fprintf(b.table, "%s\t%.2f MB\t\t\t\t%d MB\t%s\n", measure, float64(bytes)/1e6, limit/1e6, verdict(bytes < limit))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// diskUse counts each inode once, as du does.
func diskUse(folders ...string) (bytes int64) {
	seen := map[uint64]bool{}
	for _, folder := range folders {
		check(filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
			check(err)
			if stat := must(entry.Info()).Sys().(*syscall.Stat_t); !seen[stat.Ino] {
				seen[stat.Ino] = true
				bytes += stat.Blocks * 512
			}
			return nil
		}))
	}
	return bytes
}

func versionOf(program string) string {
	return regexp.MustCompile(`\d+(\.\d+)+`).FindString(command(program, "--version").run().output)
}
