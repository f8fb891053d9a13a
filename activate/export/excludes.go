package export

import (
	"context"
	"slices"
	"strings"

	"gpuenv/resolver/nvidia"
)

// excludes lists the wheels whose whole content the view takes from archives.
func excludes(ctx context.Context, r request) ([]byte, error) {
	_, stack, err := r.stack(ctx)
	if err != nil {
		return nil, err
	}
	var wheels []string
	for _, c := range stack.Components {
		isInStore := c.IsDownloadable() && !c.IsCustom()
		if wheel := nvidia.Named(c.Name).Wheel(c.CUDA); wheel != "" && isInStore && !c.CUDA.IsPerMinor() {
			wheels = append(wheels, wheel+"\n")
		}
	}
	slices.Sort(wheels)
	header := "# Made by `" + signature + " excludes`. Without these wheels, the project runs only under gpuenv.\n"
	return []byte(header + strings.Join(slices.Compact(wheels), "")), nil
}
