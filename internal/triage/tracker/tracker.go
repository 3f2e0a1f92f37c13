// Package tracker implements clients for GitHub, GitLab and Gitea, and downloads the code that issues link to.
package tracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// A Ref identifies an issue. Repo is a path such as ROCm/composable_kernel.
type Ref struct {
	Repo   string `json:"Repo"`
	Number int64  `json:"Number"`
}

func (r Ref) String() string { return fmt.Sprintf("%s, issue %d", r.Repo, r.Number) }

func (r Ref) splitRepo() (owner, name string) {
	owner, name, _ = strings.Cut(r.Repo, "/")
	return owner, name
}

// A Thread is an issue with its comments, oldest first.
type Thread struct {
	Title, Body string
	Open        bool
	// Comments contains only the comments that are visible to every reader of the issue, because a reply may quote
	// them.
	Comments []Comment
	// InternalCommentIDs lists the IDs of GitLab's internal notes, which Comments omits.
	InternalCommentIDs []int64
}

// A Comment is the ID and body of an issue comment.
type Comment struct {
	ID   int64  `json:"ID"`
	Body string `json:"Body"`
}

// A User is identified by ID on GitLab, and by Name on the other services.
type User struct {
	Name string `json:"Name"`
	ID   int64  `json:"ID"`
}

// An Event is a new issue, or a new issue comment. The bot stores its JSON as part of a job.
type Event struct {
	Ref
	Author User `json:"Author"`
	// Comment.ID is 0 for a new issue.
	Comment Comment `json:"Comment"`
}

// ErrInvalidSignature is the error for a webhook whose signature is missing or incorrect.
var ErrInvalidSignature = errors.New("the webhook's signature is not valid")

// A Tracker is the client of one service. Its methods follow pagination, and retry after rate limits.
type Tracker interface {
	// ParseEvent parses a payload that VerifyWebhook has accepted. It returns nil unless the payload describes a new
	// issue, or a new comment that is not internal.
	ParseEvent(kind string, payload []byte) (*Event, error)
	// VerifyWebhook checks the signature of payload, and returns the event kind or ErrInvalidSignature.
	VerifyWebhook(header http.Header, payload []byte, secret string) (kind string, err error)

	FetchThread(ctx context.Context, ref Ref) (Thread, error)
	// ListCommentsSince returns an event for each issue comment created in repo after since.
	ListCommentsSince(ctx context.Context, repo string, since time.Time) ([]Event, error)
	CanWrite(ctx context.Context, repo string, user User) (bool, error)
	// PostComment edits comment, or creates it if comment.ID is 0. It returns the comment's ID.
	PostComment(ctx context.Context, ref Ref, comment Comment) (int64, error)
	AddLabel(ctx context.Context, ref Ref, label string) error
	// FetchAttachment downloads link. It rejects a link outside the service's attachment store.
	FetchAttachment(ctx context.Context, ref Ref, link string) ([]byte, error)
	// FormatPullRef returns the git ref of the head of the pull request with the given number.
	FormatPullRef(number string) string
}

// Config specifies a service and its credentials.
type Config struct {
	// Kind is github, gitlab or gitea. URL is the service's base URL, and has a default except for Gitea.
	Kind, URL string
	Token     string
	// AppID and AppKey authenticate as a GitHub App instead of with Token. AppKey is PEM-encoded.
	AppID  int64
	AppKey []byte
}

// defaultURLs maps each Config.Kind to the URL of its public instance.
var defaultURLs = map[string]string{"github": "https://github.com", "gitlab": "https://gitlab.com", "gitea": ""}

// New returns a service's client. It sends no request.
func New(config Config) (Tracker, error) {
	defaultURL, isKnownKind := defaultURLs[config.Kind]
	if !isKnownKind {
		return nil, hint.New(fmt.Sprintf("%q is not a known tracker", config.Kind), "--tracker is github, gitlab or gitea")
	}
	baseURL, err := url.Parse(strings.TrimSuffix(cmp.Or(config.URL, defaultURL), "/"))
	if err != nil || baseURL.Host == "" || baseURL.Scheme != "https" && baseURL.Scheme != "http" {
		return nil, hint.New("the tracker has no address", "give it with --tracker-url, as https://git.example.com")
	}
	hasCredential := config.Token != "" || config.AppID != 0
	if hasCredential && !isSecureOrigin(baseURL) {
		return nil, hint.New(fmt.Sprintf("the tracker's token is not sent to %s over plain HTTP", baseURL.Host),
			"use an https:// address, or a TLS tunnel that listens on a loopback address")
	}
	switch config.Kind {
	case "github":
		return newGitHub(config, baseURL)
	case "gitlab":
		return newGitLab(config, baseURL)
	}
	return &gitea{baseURL: baseURL, token: config.Token}, nil
}

// issuePath matches the path of an issue on GitHub or Gitea, or else on GitLab.
var issuePath = regexp.MustCompile(`^(.*?)/([\w.-]+/[\w.-]+)/issues/(\d+)/?$` +
	`|^/([\w./-]+)/-/(?:issues|work_items)/(\d+)/?$`)

// ParseURL parses the issue URL issueURL. It infers Config.Kind, which the user may override.
func ParseURL(issueURL string) (Config, Ref, error) {
	parsedURL, err := url.Parse(issueURL)
	var match []string
	if err == nil {
		match = issuePath.FindStringSubmatch(strings.Replace(parsedURL.Path, "/-/issues/", "/-/work_items/", 1))
	}
	if match == nil {
		return Config{}, Ref{}, hint.New(issueURL+" is not an issue's address",
			"an issue's address ends in OWNER/REPO/issues/NUMBER")
	}
	config := Config{Kind: "gitea", URL: parsedURL.Scheme + "://" + parsedURL.Host + match[1]}
	ref := Ref{Repo: match[2] + match[4]}
	ref.Number, _ = strconv.ParseInt(match[3]+match[5], 10, 64)
	if match[4] != "" {
		config.Kind = "gitlab"
	} else if strings.Contains(parsedURL.Host, "github") {
		config.Kind = "github"
	}
	return config, ref, nil
}
