package fetch

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
)

var (
	errUntrusted  = errors.New("your login was not sent over plain http")
	errRedirected = errors.New("your login was not sent after a redirect to plain http")
)

// authenticator adds to each request, redirected ones too, only the login of that request's own host.
type authenticator struct {
	*httpGetter
	first     url.URL
	isTrusted bool  // the user named or allowed the first URL
	withheld  error // why the latest request went without a login that the user has for its host
}

func (s *authenticator) RoundTrip(request *http.Request) (*http.Response, error) {
	var login *url.Userinfo
	if login, s.withheld = s.loginFor(request.URL); login != nil {
		request = request.Clone(request.Context())
		password, _ := login.Password()
		request.SetBasicAuth(login.Username(), password)
	}
	return s.transport.RoundTrip(request)
}

// loginFor keeps a cloned project, or a server's redirect, from choosing where the user's login travels in clear text.
// A login within a URL needs no trust: whoever wrote the login also chose its server.
func (s *authenticator) loginFor(target *url.URL) (login *url.Userinfo, withheld error) {
	isEncrypted, isFirstHost := target.Scheme == "https", strings.EqualFold(s.first.Host, target.Host)
	if s.first.User != nil && isFirstHost {
		return s.first.User, nil // checkRedirect has refused a step down from https
	}
	switch login = s.logins()[strings.ToLower(target.Hostname())]; {
	case login == nil || isEncrypted:
		return login, nil
	case !isFirstHost:
		return nil, errRedirected
	case !s.isTrusted:
		return nil, errUntrusted
	}
	return login, nil
}
