package pydeps

import (
	"slices"
	"strings"
	"unicode"
)

// wordsOf splits a name such as requirementsGPU_py310cu118.txt into words, each with the number that follows it.
// A negation joins the next word, so no-cuda and without_cuda are both "nocuda".
func wordsOf(name string) []string {
	rest := strings.ReplaceAll(strings.ToLower(name), "requirements", " ")
	var words []string
	negation := ""
	for {
		if rest = strings.TrimLeftFunc(rest, func(r rune) bool { return !unicode.IsLetter(r) }); rest == "" {
			return words
		}
		after := strings.TrimLeftFunc(strings.TrimLeftFunc(rest, unicode.IsLetter), unicode.IsDigit)
		word := strings.TrimSuffix(rest, after)
		if rest = after; slices.Contains([]string{"no", "non", "not", "without"}, word) {
			negation = "no"
		} else {
			words, negation = append(words, negation+word), ""
		}
	}
}

// x86Names are the names of the usual processor. Their numbers are part of them: amd64 says nothing of AMD's GPUs.
const x86Names = "amd64 intel64 x86 x64"

// hasWord reports whether a name has one of the words, with or without a number after it.
func hasWord(name, words string) bool {
	return slices.ContainsFunc(wordsOf(name), func(word string) bool {
		if !slices.Contains(strings.Fields(x86Names), word) {
			word = strings.TrimRightFunc(word, unicode.IsDigit)
		}
		return slices.Contains(strings.Fields(words), word)
	})
}

// isForOtherMachines reports whether a name rules out Linux, x86-64 or an NVIDIA GPU.
// A name that lists both kinds, such as linux-mac or cpu-gpu, rules nothing out.
func isForOtherMachines(name string) bool {
	for _, kind := range []struct{ others, ours string }{
		{"win windows mac macos macosx osx darwin apple nolinux", "linux"},
		{"arm armv aarch jetson ppc riscv", x86Names},
		{"mps metal rocm amd hip xpu ipex intel tpu npu hpu neuron openvino directml dml vulkan", "cuda cu nvidia"},
		{"cpu", "gpu cuda cu nvidia"},
		{"cpuonly nogpu nocuda nonvidia zluda", ""},
	} {
		if hasWord(name, kind.others) && !hasWord(name, kind.ours) {
			return true
		}
	}
	return false
}

// isAuxiliary reports whether the name of a file, an extra or a group marks it as not needed to run on an NVIDIA GPU.
func isAuxiliary(name string) bool {
	const chores = "dev test tests testing doc docs lint ci build typing nightly benchmark benchmarks examples optional"
	return isForOtherMachines(name) || hasWord(name, chores)
}

func isForGPU(name string) bool {
	return hasWord(name, "gpu cuda cu nvidia") && !isForOtherMachines(name)
}

// isOnlyForGPU reports whether a name speaks of the GPU and nothing else, as with-cuda12 does and tf-cu12 does not.
func isOnlyForGPU(name string) bool {
	return !slices.ContainsFunc(wordsOf(name), func(word string) bool {
		return !hasWord(word, "gpu cuda cu nvidia with and linux x")
	})
}
