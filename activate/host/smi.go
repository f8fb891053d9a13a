package host

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// smiTimeout leaves time for a driver that must first wake several GPUs.
const smiTimeout = 5 * time.Second

// Detect is Quick, completed by nvidia-smi if that is installed. It waits five seconds at most.
func Detect(ctx context.Context) Machine {
	return fromKernel().withSMI(ctx).WithLibcuda(callersLibcuda())
}

func (m Machine) withSMI(ctx context.Context) Machine {
	program, ok := findSMI()
	if !ok {
		return m
	}
	ctx, cancel := context.WithTimeout(ctx, smiTimeout)
	defer cancel()
	output, err := askSMI(ctx, program, "name,driver_version,compute_cap")
	if strings.Contains(output, "compute_cap") { // an old driver rejects the field by name
		output, err = askSMI(ctx, program, "name,driver_version")
	}
	gpus, driver := parseSMI(output)
	if len(gpus) == 0 {
		m.SMIFailure = smiFailure(output, err)
		return m
	}
	if !m.Jetson {
		m.Driver = cmp.Or(m.Driver, driver)
	}
	if !m.Jetson && !m.WSL { // a sandbox may hide the module's files
		m.Module = m.Driver
	}
	m.GPUs = gpus
	return m
}

func findSMI() (string, bool) {
	names := []string{"nvidia-smi", Path("/usr/lib/wsl/lib/nvidia-smi"), Path("/usr/local/nvidia/bin/nvidia-smi")}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// askSMI does not wait for the program to die: one that is stuck in the driver cannot be killed.
func askSMI(ctx context.Context, program, fields string) (string, error) {
	cmd := exec.Command(program, "--query-gpu="+fields, "--format=csv,noheader")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return "", err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	select {
	case err := <-done:
		return output.String(), err
	case <-ctx.Done():
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		return "", fmt.Errorf("it gave no answer within %v", smiTimeout)
	}
}

// parseSMI reads lines such as "NVIDIA GeForce RTX 4090, 580.82.07, 8.9", and skips warnings between them.
func parseSMI(output string) (gpus []GPU, driver version.Version) {
	for line := range strings.Lines(output) {
		fields := strings.Split(line, ",")
		if len(fields) < 2 {
			continue
		}
		text := strings.TrimSpace(fields[1])
		v, err := version.Parse(text)
		if err != nil && !strings.HasPrefix(text, "[") && text != "N/A" {
			continue
		}
		gpu := named(strings.TrimSpace(fields[0]))
		if len(fields) > 2 {
			sm, _ := nvidia.ParseGPU(fields[2]) // may be [N/A]
			gpu.SM = cmp.Or(sm, gpu.SM)
		}
		gpus, driver = append(gpus, gpu), cmp.Or(driver, v)
	}
	return gpus, driver
}

func smiFailure(output string, err error) string {
	if line, _, _ := strings.Cut(strings.TrimSpace(output), "\n"); line != "" {
		return line
	}
	if err != nil {
		return err.Error()
	}
	return "it listed no GPU"
}
