package cli

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"gpuenv/activate"
	"gpuenv/activate/doctor"
	"gpuenv/activate/environ"
	"gpuenv/activate/report"
	"gpuenv/resolver/problem"
)

// fromPython starts the command line of the Python package: `gpuenv --from-python QUESTION KEY=VALUE...`.
// The answer is KEY=VALUE fields on stdout, each ended by a NUL, and the last is "end=".
// Virtualenvs keep the start-up files of the release that attached them, so "start" and "load" must keep their meaning.
const fromPython = "--from-python"

// startTimeout keeps a dead network mount from stopping Python's start for good.
const startTimeout = 30 * time.Second

func answerPython(question string, words []string) error {
	var once sync.Once
	answer := func(fields []string, err error) {
		if err != nil {
			fields = []string{"error=" + explainToPython(question, err)}
		}
		// Python reads to the end, and notices an answer that is cut short.
		once.Do(func() { os.Stdout.WriteString(strings.Join(append(fields, "end="), "\x00") + "\x00") })
	}
	if question == "start" {
		time.AfterFunc(startTimeout, func() {
			answer(nil, problem.Failed("gpuenv did not finish within %v", startTimeout).Hint("run `gpuenv sync`"))
			os.Exit(int(problem.StatusFailed))
		})
	}
	answer(answerFields(question, words))
	return nil
}

// explainToPython words an error for the Python package. At a start that is one line, which Python prints.
// For a call of the package it is the whole explanation, which goes into an exception.
func explainToPython(question string, err error) string {
	if question == "start" || question == "load" {
		return report.Line(problem.InOneLine(err))
	}
	var text strings.Builder
	report.Failure(&text, err)
	return strings.TrimSpace(strings.TrimPrefix(text.String(), "gpuenv: "))
}

// answerFields works out the answer to one question. words are the KEY=VALUE facts that the Python gives of itself.
func answerFields(question string, words []string) ([]string, error) {
	facts := map[string]string{}
	var loader activate.LoaderState
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		if facts[key] = value; key == "mapped" {
			loader.Mapped = append(loader.Mapped, value)
		}
	}
	loader.SearchPath = facts["search"]
	py, err := activate.AskingPython(activate.PythonRequest{
		Startup: facts["startup"], Prefix: facts["prefix"], Project: facts["project"], Env: facts["env"],
	})
	if err != nil {
		return nil, err
	}
	switch question {
	case "start":
		env, err := py.Start(context.Background())
		return changedFields(py.Env, env), err
	case "activate":
		ctx, stop := interruptible()
		defer stop()
		py.Settings.Report = &report.Reporter{Out: os.Stderr}
		if err := py.Sync(ctx, facts["locked"] != ""); err != nil {
			return nil, err
		}
		return preloadFields(ctx, py, loader)
	case "load":
		return preloadFields(context.Background(), py, loader)
	case "stack":
		return jsonField(doctor.DescribeStack(py.Settings, py.Env, py.PID))
	case "doctor":
		return jsonField(examinePython(py))
	}
	return nil, problem.BadInput("this gpuenv does not know the question %q", question).Hint("upgrade it")
}

func preloadFields(ctx context.Context, py *activate.Python, loader activate.LoaderState) ([]string, error) {
	preloading, err := py.Preload(ctx, loader)
	fields := changedFields(py.Env, preloading.Env)
	for _, file := range preloading.Files {
		fields = append(fields, "load="+file)
	}
	for _, warning := range preloading.Warnings {
		fields = append(fields, "warning="+report.Line(warning))
	}
	return fields, err
}

func changedFields(now, next environ.Env) []string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(next)) {
		if before, isSet := now[name]; !isSet || before != next[name] {
			fields = append(fields, "set="+name+"="+next[name])
		}
	}
	for name := range now {
		if _, stays := next[name]; !stays {
			fields = append(fields, "unset="+name)
		}
	}
	return fields
}

func examinePython(py *activate.Python) (any, error) {
	result, err := doctor.Examine(doctor.Request{Settings: py.Settings, Env: py.Env, PID: py.PID})
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	err = result.Print(&text, report.Normal)
	return struct {
		*doctor.Report
		Text string `json:"text"`
	}{result, text.String()}, err
}

func jsonField(value any, err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(value)
	return []string{"json=" + string(data)}, err
}
