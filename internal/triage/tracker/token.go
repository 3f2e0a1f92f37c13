package tracker

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

var gitHubTokenPrefix = regexp.MustCompile(`^(gh[opsu]_|github_pat_)`)

// IsTokenOrigin reports whether c.Token belongs to the tracker at trackerURL. The token's tracker is c.URL. If that is
// empty, it is the public site of the service that the token's prefix identifies, or else that of c.Kind.
func (c Config) IsTokenOrigin(trackerURL string) bool {
	kind := c.Kind
	if gitHubTokenPrefix.MatchString(c.Token) {
		kind = "github"
	} else if strings.HasPrefix(c.Token, "glpat-") {
		kind = "gitlab"
	}
	tokenOrigin, ownerErr := url.Parse(cmp.Or(c.URL, defaultURLs[kind]))
	target, targetErr := url.Parse(trackerURL)
	return c.Token != "" && ownerErr == nil && targetErr == nil && tokenOrigin.Host != "" &&
		isSameOrigin(tokenOrigin, target)
}

// isSameOrigin compares the scheme, host and port of two URLs.
func isSameOrigin(a, b *url.URL) bool {
	defaultPort := map[string]string{"http": "80", "https": "443"}[a.Scheme]
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) &&
		cmp.Or(a.Port(), defaultPort) == cmp.Or(b.Port(), defaultPort)
}

// isSecureOrigin reports whether requests to trackerURL are encrypted, or stay on the loopback interface.
func isSecureOrigin(trackerURL *url.URL) bool {
	ip, err := netip.ParseAddr(trackerURL.Hostname())
	return trackerURL.Scheme == "https" || trackerURL.Hostname() == "localhost" || err == nil && ip.IsLoopback()
}

// An originTransport removes the credentials from each request that is not for origin. net/http's own rule for
// redirects is insufficient: it forwards GitLab's header, and GitHub's client adds its header after that rule applies.
type originTransport struct {
	origin *url.URL
	next   http.RoundTripper
}

func newOriginTransport(origin *url.URL) originTransport {
	return originTransport{origin, retryTransport{}}
}

func (t originTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !isSameOrigin(request.URL, t.origin) {
		request = request.Clone(request.Context())
		request.Header.Del("Authorization")
		request.Header.Del("Private-Token")
	}
	return t.next.RoundTrip(request)
}
