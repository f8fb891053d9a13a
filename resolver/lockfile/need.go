package lockfile

import (
	"fmt"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Need is what a framework's build asks of one component.
// It is written as "cudnn ==9.1.0.70", "cublas >=12.1,<13" or "nvrtc *".
type Need struct {
	Component string
	Pin       version.Version // the exact release that the build asks for; the lock may hold a later one
	Range     version.Range   // only where there is no pin
}

func (n Need) String() string {
	if !n.Pin.IsZero() {
		return n.Component + " ==" + n.Pin.String()
	}
	return n.Component + " " + n.Range.String()
}

func parseNeed(text string) (n Need, err error) {
	var bounds string
	if n.Component, bounds, _ = strings.Cut(text, " "); !nvidia.IsName(n.Component) {
		return n, fmt.Errorf("the need %q names no component", text)
	}
	if pin, isPin := strings.CutPrefix(bounds, "=="); isPin {
		n.Pin, err = version.Parse(pin)
	} else {
		n.Range, err = version.ParseRange(bounds)
	}
	return n, err
}
