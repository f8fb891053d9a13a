package redact

import (
	"os"
	"reflect"
	"slices"
	"testing"
)

func TestFromVariables(t *testing.T) {
	got := fromVariables(map[string]string{
		"HOME": "/nfs/km7/", "USER": "root", "SUDO_USER": "kwame",
		"SLURM_JOB_NODELIST": "login,cn[08-10,12]", "POD_NAME": "train-0",
		"HF_TOKEN": "first-secret", "PGPASSWORD": "second-secret", "https_proxy": "http://me:third-secret@proxy:3128",
		"TOKENIZERS_PARALLELISM": "disabled", "SSH_AUTH_SOCK": "/tmp/agent", "HF_TOKEN_PATH": "/run/token",
		"USE_AUTH": "1", "DB_PASSWORD": "nvidia", "PWD": "/nfs/km7/p", "PATH": "/usr/bin", "KEYBOARD": "german",
	})
	want := Identity{
		Users: []string{"km7", "kwame", "root"}, Home: "/nfs/km7/",
		Hosts:   []string{"cn08", "cn09", "cn10", "cn12", "login", "train-0"},
		Secrets: []string{"first-secret", "second-secret", "third-secret"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestLocalNeedsNoVariables(t *testing.T) {
	name, err := os.Hostname()
	if got := Local(nil); err == nil && !slices.Contains(got.Hosts, name) {
		t.Errorf("%q lacks %s", got.Hosts, name)
	}
}

func TestFullNames(t *testing.T) {
	got := fullNames("orca", "127.0.0.1 localhost\n10.0.0.1\torca.hpc.acme.io orca\n10.0.0.2 orca2.hpc.acme.io\n")
	if !slices.Equal(got, []string{"orca.hpc.acme.io"}) {
		t.Errorf("got %q", got)
	}
}

func TestExpandHostList(t *testing.T) {
	if got := expandHostList("r[1-2]n[01,03]"); !slices.Equal(got, []string{"r1n01", "r1n03", "r2n01", "r2n03"}) {
		t.Errorf("got %q", got)
	}
	if got := expandHostList("n[1-99999999999]"); len(got) != mostHosts {
		t.Errorf("a huge range gives %d names", len(got))
	}
}
