package fetch

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/problem"
)

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func useNetrc(t *testing.T, text string) {
	home := t.TempDir()
	os.WriteFile(home+"/.netrc", []byte(text), 0o600)
	t.Setenv("HOME", home)
	t.Setenv("NETRC", "")
}

func TestNetrcGoesOnlyToItsHost(t *testing.T) {
	useNetrc(t, "machine 127.0.0.1 login ann password secret\ndefault login any password where\n")
	second := serve(t, sends(content))
	first := serve(t, answers(302, "Location", strings.Replace(second.URL, "127.0.0.1", "localhost", 1)))
	if err := download(t, hasty(), wanted, newPart(t, nil), first.URL); err != nil {
		t.Fatal(err)
	}
	if got := slices.Concat(first.headers("Authorization"), second.headers("Authorization")); !slices.Equal(got, []string{basic("ann:secret"), ""}) {
		t.Errorf("logins sent: %q", got)
	}
}

func TestLoginInAURLStaysWithItsServer(t *testing.T) {
	useNetrc(t, "")
	second := serve(t, answers(http.StatusUnauthorized))
	first := serve(t, answers(302, "Location", second.URL))
	err := download(t, hasty(), wanted, newPart(t, nil), strings.Replace(first.URL, "//", "//ann:secret@", 1)+"/x?token=secret")
	if got := slices.Concat(first.headers("Authorization"), second.headers("Authorization"), second.headers("Referer")); !slices.Equal(got, []string{basic("ann:secret"), "", ""}) {
		t.Errorf("sent: %q", got)
	}
	unreachable := download(t, hasty(), wanted, newPart(t, nil), strings.Replace(deadURL(), "//", "//ann:secret@", 1)+"/x?token=secret", "http://ann:sec ret/%@127.0.0.1/x")
	if text := problem.Explain(err) + problem.Explain(unreachable); strings.Contains(text, "sec") || strings.Contains(text, "ann:") {
		t.Errorf("a credential is printed:\n%s", text)
	}
}

func TestParseNetrc(t *testing.T) {
	got := parseNetrc("# machine comment login a password b\r\nmachine One.Example\r\n\tlogin u account machine password \"two \\\"words\"\n" +
		"macdef init\nmachine macro login a password b\n\nmachine two password #p\nmachine two login late\ndefault login d password d")
	if want := "map[one.example:u:two%20%22words two::%23p]"; fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"https://u:p@host/a?token=1": "https://host/a",
		"https://token@host":         "https://host",
		"https://u:p/w@host/a":       "https://host/a",
		"https://u:1/2#@host/a":      "https://host/a",
		"https://u:p@w@host/a":       "https://host/a",
		"https://host/pkg@1.0/a":     "https://host/pkg@1.0/a",
		"/folder/u:p@x":              "/folder/u:p@x",
	} {
		if got := Redact(location); got != want {
			t.Errorf("Redact(%q) = %q", location, got)
		}
	}
}
