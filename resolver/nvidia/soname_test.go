package nvidia

import "testing"

func TestSonameParts(t *testing.T) {
	for _, c := range []struct {
		name                  Soname
		stem, version, public string
		isLibrary             bool
	}{
		{"libcudnn_ops.so.9.10.2", "libcudnn_ops", "9.10.2", "libcudnn_ops.so.9.10.2", true},
		{"libnvvm.so", "libnvvm", "", "libnvvm.so", true},
		{"libnvrtc-builtins.alt.so.12.9", "libnvrtc-builtins.alt", "12.9", "libnvrtc-builtins.alt.so.12.9", true},
		{"libcudnn-463fd6d5.so.8.9.7", "libcudnn-463fd6d5", "8.9.7", "libcudnn.so.8.9.7", true},
		{"libcudart.3eda8113.so.13", "libcudart.3eda8113", "13", "libcudart.so.13", true},
		{"libcudart.so.12.bak", "libcudart", "", "libcudart.so.12.bak", false},
		{"ptxas-12345678", "ptxas-12345678", "", "ptxas-12345678", false},
	} {
		if c.name.Stem() != c.stem || c.name.Version().String() != c.version || c.name.Public() != Soname(c.public) || c.name.IsLibrary() != c.isLibrary {
			t.Errorf("%s: %q %q %q %t", c.name, c.name.Stem(), c.name.Version(), c.name.Public(), c.name.IsLibrary())
		}
	}
}
