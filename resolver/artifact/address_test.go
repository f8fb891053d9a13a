package artifact

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	burntsushi "github.com/BurntSushi/toml"
	pelletier "github.com/pelletier/go-toml/v2"
)

func TestNoFormatShowsASecret(t *testing.T) {
	const shown = "https://files.example/a/b.json"
	a := NewAddress("https://HIDDEN:HIDDEN@files.example/a?token=HIDDEN#HIDDEN").Join("b.json")
	type public struct{ Source Address }
	type private struct{ source Address }
	var texts []string
	for _, verb := range []string{"%v", "%s", "%q", "%#v", "%+v", "%d", "%40s"} {
		for _, value := range []any{a, &a, []Address{a}, map[Address]int{a: 1}, public{a}, &public{a}, private{a}, &private{a}} {
			texts = append(texts, fmt.Sprintf(verb, value))
		}
	}
	for _, marshal := range []func(any) ([]byte, error){json.Marshal, burntsushi.Marshal, pelletier.Marshal} {
		data, err := marshal(public{a})
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(data))
	}
	for _, text := range texts {
		if strings.Contains(text, "HIDDEN") || !strings.Contains(text, shown) {
			t.Errorf("got %s", text)
		}
	}
}

func TestAddressParts(t *testing.T) {
	for _, c := range []struct{ text, shown, request string }{
		{"https://u:p@host/a?token=1", "https://host/a", "https://u:p@host/a/x%20y?token=1"},
		{"https://token@host/", "https://host/", "https://token:@host/x%20y"},
		{"https://u:p%2Fw@host", "https://host", "https://u:p%2Fw@host/x%20y"},
		{"https://u:p/w@host/a", "https://host/a", "https://u:p%2Fw@host/a/x%20y"},
		{"https://u:p?w#,@host:8/a?k=a@b.org", "https://host:8/a", "https://u:p%3Fw%23,@host:8/a/x%20y?k=a@b.org"},
		{"https://u:p@w@[::1]:8", "https://[::1]:8", "https://u:p%40w@[::1]:8/x%20y"},
		{"https://u:100%@host", "https://host", "https://u:100%25@host/x%20y"},
		{"https://host/pkg@latest/a b", "https://host/pkg@latest/a%20b", "https://host/pkg@latest/a%20b/x%20y"},
		{"https://nexus:8081/pkg@1.0", "https://nexus:8081/pkg@1.0", "https://nexus:8081/pkg@1.0/x%20y"},
		{"https://nexus:8081/a?mail=a@b.org", "https://nexus:8081/a", "https://nexus:8081/a/x%20y?mail=a@b.org"},
		{"https://u:p@files.example/ann@b.org", "https://files.example/ann@b.org", "https://u:p@files.example/ann@b.org/x%20y"},
		{"https://host/t/team", "https://host/t/team", "https://host/t/team/x%20y"},
		// No request is made where the login may end at two places, or where the URL is not for HTTP.
		{"https://u:12/w@files.example/a", "https://files.example/a", ""},
		{"https://u:p@x/w@files.example", "https://files.example", ""},
		{"ftp://u:p@host/a", "ftp://host/a", ""},
		{"https://u:p@ho st/%?k=1", "https://ho st/%", ""},
		{"file:///srv/u:p@x?y", "/srv/u:p@x?y", ""},
	} {
		a := NewAddress(c.text)
		var request string
		if u, err := a.Join("x y").Reveal(); err == nil {
			request = u.String()
		}
		if a.String() != c.shown || request != c.request {
			t.Errorf("%s is shown as %s, and asks for %q", c.text, a, request)
		}
	}
}

func TestChannelToken(t *testing.T) {
	a := NewChannelAddress("https://conda.example/t/HIDDEN/team").Join("linux-64/a.conda")
	u, err := a.Reveal()
	if err != nil || u.Path != "/t/HIDDEN/team/linux-64/a.conda" || a.String() != "https://conda.example/team/linux-64/a.conda" {
		t.Errorf("shown as %s, and asks for %v (%v)", a, u, err)
	}
}

func TestAddressesCompareByTheirWholeText(t *testing.T) {
	first, same, other := NewAddress("https://host?k=1"), NewAddress("https://host?k="+fmt.Sprint(1)), NewAddress("https://host?k=2")
	if first != same || first == other {
		t.Errorf("equal to the same: %t; to another: %t", first == same, first == other)
	}
}

func TestAnyPasswordIsHiddenAndGoesOnlyToItsServer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"/", ",", "#", "@", "?", ":", "12", "HIDDEN"}
	for range 3000 {
		var password string
		for range 1 + random.IntN(6) {
			password += words[random.IntN(len(words))]
		}
		text := "https://ann:" + password + "@files.example/compute"
		a := NewAddress(text)
		u, err := a.Reveal()
		if a.String() != "https://files.example/compute" || err != nil && !errors.Is(err, errAmbiguous) {
			t.Fatalf("%s is shown as %s (%v)", text, a, err)
		}
		if err == nil {
			if sent, _ := u.User.Password(); sent != password || u.Host != "files.example" {
				t.Fatalf("%s sends %q to %s", text, sent, u.Host)
			}
		}
		want := []string{"/first", text, "/last"}
		if got := SplitAddresses(strings.Join(want, ","), func(string) bool { return false }); !slices.Equal(got, want) {
			t.Fatalf("%q is split as %q", want, got)
		}
	}
}

func TestSplitAddresses(t *testing.T) {
	for _, want := range [][]string{
		{"https://one.example", "relative", "/srv/a@b", "http://two:8080", "here@2"},
		{"https://u:a,b,c@one.example", "relative", "https://u:12,x@two"},
		{"https://one.example/?token=a,b", "here@2", "https://two/?token=c", "./new", ""},
		{"http://nexus:8081", "/srv/a@b", "http://u:a@b,/@one.example?token=a,b"},
	} {
		if got := SplitAddresses(strings.Join(want, ","), func(folder string) bool { return folder == "here@2" }); !slices.Equal(got, want) {
			t.Errorf("%q is split as %q", want, got)
		}
	}
}
