package probe

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
)

// State is how far a step got.
type State string

const (
	Passed  State = "passed"
	Failed  State = "failed"
	Skipped State = "skipped"
	Started State = "started" // it never ended: the child crashed, or ran out of time
)

// Step is one thing that the child tried.
type Step struct {
	// Name is one of these, in this order. A recipe has only those that its module allows.
	//   - import: the module is imported
	//   - load: the libraries that it opens late are loaded
	//   - device: it finds the GPU
	//   - compile: it compiles a kernel
	//   - compute: it computes, and the result is right
	Name  string `json:"name"`
	State State  `json:"state"`
	// Detail is one line: a version, the device's name, the exception, or why the step was skipped.
	Detail string `json:"detail,omitempty"`
}

// Result is what the child recorded. It has no steps if the child never got as far as the import.
type Result struct {
	Steps []Step
}

// Read reads the result file of a child that has ended, however it ended.
func Read(resultFile string) Result {
	text, _ := os.ReadFile(resultFile) // a child that did not start wrote none
	var steps []Step
	for line := range bytes.Lines(text) {
		var step Step
		if json.Unmarshal(line, &step) != nil || !step.isValid() {
			continue // the child was killed while it wrote
		}
		if last := len(steps) - 1; last >= 0 && steps[last].Name == step.Name {
			steps = steps[:last]
		}
		steps = append(steps, step)
	}
	return Result{Steps: steps}
}

func (s Step) isValid() bool {
	return s.Name != "" && slices.Contains([]State{Passed, Failed, Skipped, Started}, s.State)
}
