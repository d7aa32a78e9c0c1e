package main

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

const maxBodyBytes = 128 << 10 // the longest text, with every byte escaped

// The page may load its own files and nothing else, and has no way to turn a string into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// guard keeps other web sites out. Listening on loopback does not, since they run in the user's browser.
func guard(next http.Handler, loopback bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store") // or an erased text could live on in a browser's cache

		switch {
		case !ownHost(r.Host, loopback):
			fail(w, r, refusal{
				http.StatusMisdirectedRequest, "open the chat at localhost or at the IP address that it listens on",
			})
		case strings.HasPrefix(r.URL.Path, "/api/") && !sameOrigin(r):
			fail(w, r, refusal{http.StatusForbidden, "only the chat's own page may call its API"})
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			next.ServeHTTP(w, r)
		}
	})
}

// ownHost refuses every name but localhost, since a site can point a name of its own at this machine.
func ownHost(host string, loopback bool) bool {
	name := (&url.URL{Host: host}).Hostname()
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.IsLoopback() || !loopback
	}
	return strings.EqualFold(name, "localhost")
}

// sameOrigin passes the chat's page, and programs such as curl, which send neither header. Unlike
// [http.CrossOriginProtection], it covers reads too.
func sameOrigin(r *http.Request) bool {
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	return (origin == "" || origin == "http://"+r.Host) && (site == "" || site == "same-origin" || site == "none")
}
