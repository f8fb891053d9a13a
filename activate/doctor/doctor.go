// Package doctor finds out which file each GPU library resolves to, and what is wrong with the result.
//
// It changes nothing. It starts no program but nvidia-smi, the command that it is asked to watch, and the probes.
// An examination has three steps:
//
//   - The files named picture_*.go take a picture of the machine. Each installed GPU package, or each named file, is
//     a subject. The loader model imports each subject, alone and in pairs, and replays the real processes.
//   - The checks in check_*.go are functions from that picture to observations. They change nothing, and none sees
//     what another found.
//   - One pass merges the observations into faults (merge.go), ties a log's lines to them (explain.go), chooses a fix
//     that works here (remedy.go), and words the report (report.go). Only this pass calls an observation's describe.
//
// What is known of single frameworks lies in data/.
package doctor

import (
	"context"
	"io"
	"slices"
	"time"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/project"
)

// Request says what to examine. With none of Files, PID and Command, it is the Python environment that will run.
type Request struct {
	Settings project.Settings
	Env      environ.Env // the caller's variables
	Files    []string    // programs, libraries, or one Python environment
	PID      int
	Command  []string
	Output   io.Writer // gets the command's standard output
	Log      io.Reader // an error log to explain

	Probe      bool          // try each framework of the Python environment for real
	ProbeLimit time.Duration // for each; zero means DefaultProbeLimit
}

// Examine runs every check that applies. Its error is for a request that cannot be carried out, never for a finding.
func Examine(request Request) (*Report, error) {
	p, err := newPicture(request.Settings, request.Env, request.Files)
	if err != nil {
		return nil, err
	}
	var log *logFacts
	if request.Log != nil {
		facts, err := readLog(request.Log)
		if err != nil {
			return nil, err
		}
		log = &facts
	}
	p.machine = host.Detect(context.Background())
	switch {
	case request.Command != nil:
		err = p.addCommand(request.Command, request.Output)
	case request.PID != 0:
		err = p.addRunning(request.PID)
	case request.Probe:
		err = p.addProbes(request.Files, request.ProbeLimit)
	default:
		err = p.addFiles(request.Files)
	}
	if err != nil {
		return nil, err
	}
	return newReport(p, observe(p), log), nil
}

// observe runs the checks. Of two faults that are equally grave, the report has the one first that is seen first.
func observe(p *picture) []observation {
	all := slices.Concat(checkProject(p), checkUnreadable(p), checkDriver(p), checkNVSwitch(p), checkRunning(p))
	for _, proc := range p.processes {
		for _, check := range []func(*picture, *process) []observation{
			checkMixed, checkDemands, checkSymbols, checkShadows, checkStubs, checkImpostors, checkLibraryLimits,
			checkLocked, checkBuilds, checkDeviceCode, checkExtensions, checkMissing,
		} {
			all = append(all, check(p, proc)...)
		}
	}
	return slices.Concat(all, checkOverwrites(p), checkWheelPins(p), checkCompanions(p), checkCPUExtensions(p),
		checkLateCompilers(p), checkNVCC(p), checkAttachment(p), checkSMI(p))
}
