package frameworks

import (
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/version"
)

// tag is a variant as a file tells it: "cu118", "cuda12", "post117" or "cpu". "" is none.
type tag string

const cpu tag = "cpu"

// tagOf reads a local version, an extra or a part of a URL. Builds for other makers' GPUs count as CPU-only.
func tagOf(text string) tag {
	first, _, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(text), "-", "."), ".")
	device := strings.TrimRight(first, "0123456789")
	if slices.Contains([]string{"cpu", "rocm", "xpu", "metal", "vulkan", "hip", "tpu"}, device) {
		return cpu
	}
	if t := tag(first); !t.cuda().IsZero() {
		return t
	}
	return ""
}

// tagOfIndex finds the variant in the address of an index or a wheel, if it has the framework's word in it.
// Jetson's index has builds of many frameworks, and names none.
func tagOfIndex(url, word string) tag {
	url = strings.NewReplacer("_", "-", "cuda-1", "cuda1").Replace(strings.ToLower(url))
	if word == "" || !strings.Contains(url, word) && !isJetsonIndex(url) {
		return ""
	}
	for _, part := range slices.Backward(strings.FieldsFunc(url, func(r rune) bool { return r == '/' || r == '-' })) {
		if t := tagOf(part); t == cpu || t != "" && !t.isPost() {
			return t
		}
	}
	return ""
}

// isJetsonIndex reports whether an address is of the index with builds for Jetson, as in .../jp6/cu126.
func isJetsonIndex(url string) bool { return strings.Contains(url, "jetson-ai-lab") }

func isPyPI(url string) bool {
	return strings.Contains(url, "//pypi.org/") || strings.Contains(url, "//files.pythonhosted.org/")
}

func tagOfCUDA(cuda version.Version) tag {
	if cuda.IsZero() {
		return ""
	}
	return tag("cu" + strings.ReplaceAll(cuda.Prefix(2).String(), ".", ""))
}

func (t tag) isPost() bool { return strings.HasPrefix(string(t), "post") }

func (t tag) digits() string {
	for _, prefix := range []string{"cuda", "cu", "post"} {
		if digits, ok := strings.CutPrefix(string(t), prefix); ok {
			return strings.TrimSuffix(digits, "x")
		}
	}
	return ""
}

// cuda is 11.8 for cu118, 9.2 for cu92 and 12 for cuda12.
func (t tag) cuda() version.Version {
	number, err := strconv.ParseUint(t.digits(), 10, 16)
	switch n := int(number); {
	case err != nil:
	case n >= 10 && n < 20:
		return version.New(n)
	case n >= 80 && n < 200:
		return version.New(n/10, n%10)
	case n >= 1000 && n < 2000:
		return version.New(n/100, n%100)
	}
	return version.Version{}
}
