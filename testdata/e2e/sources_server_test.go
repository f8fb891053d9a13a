package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

// source is a loopback server whose behaviour a test can change, and which notes the logins that it is sent.
type source struct {
	URL string

	mu      sync.Mutex
	handler http.HandlerFunc
	logins  []string
}

// newSource serves https if it has a certificate.
func (w *world) newSource(certificate *tls.Certificate, handler http.HandlerFunc) *source {
	s := &source{handler: handler}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		if user, password, ok := r.BasicAuth(); ok {
			s.logins = append(s.logins, user+":"+password)
		}
		handler := s.handler
		s.mu.Unlock()
		handler(out, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // of refused handshakes
	if certificate == nil {
		server.Start()
	} else {
		server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{*certificate}}, true
		server.StartTLS()
	}
	w.t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (s *source) become(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

func (s *source) withLogin(login string) string {
	return strings.Replace(s.URL, "//", "//"+login+"@", 1)
}

// wantLogins checks the distinct logins that a source got since the last check.
func (w *world) wantLogins(s *source, want ...string) {
	w.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := slices.Compact(s.logins); !slices.Equal(got, want) {
		w.t.Errorf("%s got the logins %q, want %q", s.URL, got, want)
	}
	s.logins = nil
}

func servesFolder(dir string) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		r.URL.Path = strings.TrimSuffix(r.URL.Path, "index.html")
		http.FileServer(http.Dir(dir)).ServeHTTP(out, r)
	}
}

func needsLogin(login string, next http.HandlerFunc) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != login {
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(out, r)
	}
}

func redirectsTo(base string) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		http.Redirect(out, r, base+r.URL.Path, http.StatusFound)
	}
}

// answersAt gives one answer for the paths with that ending, and leaves the rest to next.
func answersAt(ending string, status int, body string, next http.HandlerFunc) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, ending) {
			next(out, r)
			return
		}
		out.Header().Set("Retry-After", "86400") // too long to wait for
		out.WriteHeader(status)
		io.WriteString(out, body)
	}
}

// newAuthority makes a CA, and has it sign a certificate for loopback. It writes the CA's own to file.
func (w *world) newAuthority(file string) *tls.Certificate {
	sign := func(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		w.check(err)
		if parent == nil {
			parent, parentKey = template, key
		}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
		w.check(err)
		certificate, err := x509.ParseCertificate(der)
		w.check(err)
		return certificate, key
	}
	ca, caKey := sign(&x509.Certificate{Subject: pkix.Name{CommonName: file}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil, nil)
	leaf, key := sign(&x509.Certificate{DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, ca, caKey)
	w.write(file, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})))
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}
}
