package installers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestIndexes(t *testing.T) {
	type files = map[string]string
	for name, c := range map[string]struct {
		variables string
		files     files
		want      string
	}{
		"nothing":        {want: "https://public"},
		"an extra index": {variables: "PIP_EXTRA_INDEX_URL=https://a/", want: "https://public https://a"},
		"pip's files": {files: files{
			"etc/pip.conf":              "[global]\nindex-url = https://system\nextra-index-url =\n  https://a\n  # no\n  https://me:pw@b\n",
			"home/.config/pip/pip.conf": "[global]\nindex_url: https://user\n[download]\nindex-url = https://no\n",
		}, want: "https://user https://a https://me:pw@b"},
		"install over global":   {files: files{"etc/pip.conf": "[install]\nindex-url = https://a\n", "home/.pip/pip.conf": "[global]\nindex-url = https://b\n"}, want: "https://a"},
		"a variable over files": {variables: "PIP_INDEX_URL=https://a", files: files{"etc/xdg/pip/pip.conf": "[global]\nindex-url = https://b\n"}, want: "https://a"},
		"no files":              {variables: "PIP_CONFIG_FILE=/dev/null UV_NO_CONFIG=1", files: files{"etc/pip.conf": "[global]\nindex-url = https://a\n", "etc/uv/uv.toml": `index-url = "https://b"`}, want: "https://public"},
		"a wheelhouse":          {variables: "PIP_NO_INDEX=1 PIP_FIND_LINKS=ROOT/wheels", files: files{"wheels/x": ""}, want: "ROOT/wheels"},
		"uv's files": {variables: "UV_INDEX_MY_CORP_USERNAME=me UV_INDEX_MY_CORP_PASSWORD=p/w", files: files{
			"home/.config/uv/uv.toml": "[[index]]\nname = 'my-corp'\nurl = 'https://a'\ndefault = true\n[[index]]\nurl = 'https://no'\nexplicit = true\n",
			"etc/uv/uv.toml":          "index-url = 'https://no'\n[pip]\nextra-index-url = ['https://b']\n",
		}, want: "https://me:p%2Fw@a https://b"},
		"uv's variables": {variables: "UV_DEFAULT_INDEX=https://a?x=1 UV_INDEX=b=https://b UV_INDEX_B_PASSWORD=pw", want: "https://a?x=1 https://:pw@b"},
		"both tools":     {variables: "UV_INDEX_URL=https://a PIP_INDEX_URL=https://me:pw@a/", want: "https://me:pw@a"},
		"the project's own": {variables: "VIRTUAL_ENV=ROOT/project/.venv PIP_FIND_LINKS=wheels XDG_CONFIG_HOME=.", files: files{
			"project/uv.toml": "index-url = 'https://no'", "project/uv/uv.toml": "index-url = 'https://no'", "project/wheels/x": "",
			"project/pyproject.toml": "[tool.uv]\nindex-url = 'https://no'", "project/.venv/pip.conf": "[global]\nindex-url = https://no\n",
		}, want: "https://public"},
		"broken files": {files: files{"home/.config/uv/uv.toml": "[[index", "etc/pip.conf": "index-url\n[\n="}, want: "https://public"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for _, pair := range os.Environ() {
				if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "PIP_") || strings.HasPrefix(name, "UV_") || strings.HasPrefix(name, "XDG_") {
					t.Setenv(name, "")
				}
			}
			for pair := range strings.FieldsSeq("HOME=ROOT/home GPUENV_SYSROOT=ROOT " + c.variables) {
				name, value, _ := strings.Cut(strings.ReplaceAll(pair, "ROOT/", root+"/"), "=")
				t.Setenv(name, strings.ReplaceAll(value, "ROOT", root))
			}
			write(t, filepath.Join(root, "project/gpuenv.toml"), "")
			for name, text := range c.files {
				write(t, filepath.Join(root, name), text)
			}
			t.Chdir(filepath.Join(root, "project"))
			var got []string
			for _, address := range Indexes("https://public") {
				if whole, err := address.Reveal(); err == nil {
					got = append(got, whole.String())
				} else {
					got = append(got, strings.Replace(address.String(), root, "ROOT", 1))
				}
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func write(t *testing.T, path, text string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}
