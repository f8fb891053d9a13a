package pydeps

import "testing"

// These are SUPPORTED_OPTIONS in req_file.py of pip 26.3, and what uv's parse_entry reads besides.
func TestEveryOptionOfPipAndUV(t *testing.T) {
	const torch = "torch==2.5.1+cu118"
	for _, text := range []string{
		torch + "\n--no-require-hashes\n--require-hashes\n--no-index\n--prefer-binary\n--pre",
		torch + "\n--no-binary :none:\n--only-binary=:all:\n--all-releases a\n--only-final b\n--trusted-host h\n--use-feature fast-deps",
		torch + "\n-i u\n--index-url u\n--pypi-url u\n--extra-index-url u\n-f d\n--find-links d",
		torch + " --hash=sha256:0 -C a=b --config-settings c=d --config-setting=e=f",
		torch + "\n--config-settings a='b c'\n-C a=b -e ./absent",
		"-C a=b --config-setting=c=d " + torch,
	} {
		check(t, text, "requirements.txt", "torch 2.5.1+cu118 at requirements.txt:1")
	}
}
