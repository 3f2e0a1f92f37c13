package tracker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Link is the URL of an external page that may contain a report's code.
type Link string

var (
	explorerLink = regexp.MustCompile(`https?://(?:[\w-]+\.)?(?:godbolt\.org|compiler-explorer\.com)/z/([\w-]+)`)
	gistLink     = regexp.MustCompile(`https?://gist\.github\.com/(?:[\w-]+/)?([0-9a-f]{5,40})\b`)
	// unsupportedLink matches the code hosting pages that FetchLink cannot download.
	unsupportedLink = regexp.MustCompile(
		`https?://(?:alive2\.llvm\.org|pastebin\.com|(?:[\w-]+\.)?godbolt\.org/#)[^\s)>]*`,
	)
)

// FindLinks returns the distinct links in posts. Those that FetchLink supports come first.
func FindLinks(posts []string) (links []Link) {
	text := strings.Join(posts, "\n")
	for _, pattern := range []*regexp.Regexp{explorerLink, gistLink, unsupportedLink} {
		for _, rawURL := range pattern.FindAllString(text, -1) {
			if !slices.Contains(links, Link(rawURL)) {
				links = append(links, Link(rawURL))
			}
		}
	}
	return links
}

// A LinkClient downloads code from Compiler Explorer and gists. It contacts no other host, and sends no token. The zero
// value uses http.DefaultTransport.
type LinkClient struct{ Transport http.RoundTripper }

// FetchLink returns the files and commands at link as a Markdown post.
func (c LinkClient) FetchLink(ctx context.Context, link Link) (string, error) {
	// Only the ID is taken from the link, so that a report cannot choose the host or the path.
	if match := explorerLink.FindStringSubmatch(string(link)); match != nil {
		state, err := fetchJSON[explorerState](ctx, c, "https://godbolt.org/api/shortlinkinfo/"+match[1])
		return state.formatPost(), err
	} else if match := gistLink.FindStringSubmatch(string(link)); match != nil {
		g, err := fetchJSON[gist](ctx, c, "https://api.github.com/gists/"+match[1])
		if err != nil {
			return "", err
		}
		return g.formatPost()
	}
	return "", errors.New("rbisect follows only links to gists, and Compiler Explorer's short links")
}

func fetchJSON[T explorerState | gist](ctx context.Context, c LinkClient, rawURL string) (value T, err error) {
	const maxResponseBytes = 25 << 20
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		return value, err
	}
	request.Header.Set("Accept", "application/json")
	stopAtRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := http.Client{Transport: c.Transport, CheckRedirect: stopAtRedirect, Timeout: 30 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return value, errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return value, errors.New(response.Status)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxResponseBytes)).Decode(&value)
	return value, err
}

// formatCodeBlock returns text as a Markdown code block whose fence is longer than any fence in text.
func formatCodeBlock(info, text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	info = strings.Join(strings.Fields(strings.ReplaceAll(info, "`", "")), "_")
	return fence + info + "\n" + text + "\n" + fence + "\n\n"
}

// A gist is the response to GitHub's GET /gists/{gist_id}.
type gist struct {
	Files map[string]struct {
		Content   string
		Truncated bool
	}
}

func (g gist) formatPost() (post string, err error) {
	for _, name := range slices.Sorted(maps.Keys(g.Files)) {
		switch file := g.Files[name]; {
		case file.Truncated:
			return "", fmt.Errorf("its file %s is over 1 MB; attach that to the issue", name)
		case strings.HasSuffix(name, ".md"):
			post += file.Content + "\n\n"
		case strings.HasSuffix(name, ".txt") || strings.HasSuffix(name, ".log"):
			post += formatCodeBlock("", file.Content)
		default:
			post += formatCodeBlock(name, file.Content)
		}
	}
	return post, nil
}
