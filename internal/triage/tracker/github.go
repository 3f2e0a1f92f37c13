package tracker

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v94/github"

	"github.com/rbisect/rbisect/internal/base/hint"
)

type gitHub struct {
	gitHubWebhooks
	baseURL   *url.URL
	api       string
	token     string
	transport http.RoundTripper
	app       *ghinstallation.AppsTransport

	mu      sync.Mutex
	clients map[string]*github.Client // GitHub App installation clients, keyed by repository
}

func newGitHub(config Config, baseURL *url.URL) (*gitHub, error) {
	g := &gitHub{
		baseURL: baseURL,
		api:     baseURL.String() + "/api/v3/",
		token:   config.Token,
		clients: map[string]*github.Client{},
	}
	if baseURL.Host == "github.com" {
		g.api = "https://api.github.com/"
	}
	apiURL, err := url.Parse(g.api)
	if err != nil {
		return nil, err
	}
	g.transport = newOriginTransport(apiURL)
	if config.AppID != 0 {
		if g.app, err = ghinstallation.NewAppsTransport(g.transport, config.AppID, config.AppKey); err != nil {
			return nil, hint.WrapError(err, "give --github-app-key a PEM file with the App's private key")
		}
		g.app.BaseURL = strings.TrimSuffix(g.api, "/")
	}
	return g, nil
}

func (g *gitHub) newClient(
	transport http.RoundTripper, extraOptions ...github.ClientOptionsFunc,
) (*github.Client, error) {
	options := []github.ClientOptionsFunc{
		github.WithTransport(transport), github.WithURLs(&g.api, nil), github.WithDisableRateLimitCheck(),
	}
	return github.NewClient(append(extraOptions, options...)...)
}

func (g *gitHub) getClient(ctx context.Context, ref Ref) (*github.Client, error) {
	if g.app == nil && g.token == "" {
		return g.newClient(g.transport)
	} else if g.app == nil {
		return g.newClient(g.transport, github.WithAuthToken(g.token))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.clients[ref.Repo] == nil {
		appClient, err := g.newClient(g.app)
		if err != nil {
			return nil, err
		}
		owner, name := ref.splitRepo()
		installation, _, err := appClient.Apps.GetRepositoryInstallation(ctx, owner, name)
		if err != nil {
			return nil, err
		}
		transport := ghinstallation.NewFromAppsTransport(g.app, installation.GetID())
		// The type of this field is from the older go-github that ghinstallation imports.
		allocateField(&transport.InstallationTokenOptions).Repositories = []string{name}
		client, err := g.newClient(transport)
		if err != nil {
			return nil, err
		}
		g.clients[ref.Repo] = client
	}
	return g.clients[ref.Repo], nil
}

// allocateField points field to a new zero value and returns it, so the caller need not import the package of T.
func allocateField[T any](field **T) *T {
	*field = new(T)
	return *field
}

func (g *gitHub) FetchThread(ctx context.Context, ref Ref) (Thread, error) {
	client, err := g.getClient(ctx, ref)
	if err != nil {
		return Thread{}, err
	}
	owner, name := ref.splitRepo()
	issue, _, err := client.Issues.Get(ctx, owner, name, int(ref.Number))
	if err != nil {
		return Thread{}, err
	}
	thread := Thread{Title: issue.GetTitle(), Body: issue.GetBody(), Open: issue.GetState() == "open"}
	options := &github.IssueListCommentsOptions{PerPage: 100, Page: 1}
	for options.Page != 0 {
		comments, response, err := client.Issues.ListComments(ctx, owner, name, int(ref.Number), options)
		if err != nil {
			return Thread{}, err
		}
		for _, comment := range comments {
			thread.Comments = append(thread.Comments, Comment{comment.GetID(), comment.GetBody()})
		}
		options.Page = response.NextPage
	}
	return thread, nil
}

func (g *gitHub) ListCommentsSince(ctx context.Context, repo string, since time.Time) (events []Event, err error) {
	client, err := g.getClient(ctx, Ref{Repo: repo})
	if err != nil {
		return nil, err
	}
	owner, name := Ref{Repo: repo}.splitRepo()
	options := &github.IssueListCommentsOptions{Since: &since, PerPage: 100, Page: 1}
	for options.Page != 0 {
		const allIssues = 0
		comments, response, err := client.Issues.ListComments(ctx, owner, name, allIssues, options)
		if err != nil {
			return nil, err
		}
		for _, c := range comments {
			// The list includes pull request comments, and older comments that were edited after since.
			if number := parseIssueNumber(c.GetHTMLURL()); number != 0 && !c.GetCreatedAt().Before(since) {
				events = append(events,
					Event{Ref{repo, number}, User{Name: c.GetUser().GetLogin()}, Comment{c.GetID(), c.GetBody()}})
			}
		}
		options.Page = response.NextPage
	}
	return events, nil
}

// parseIssueNumber returns the issue number in the comment URL commentURL, or 0 for a comment on a pull request.
func parseIssueNumber(commentURL string) (number int64) {
	if pageURL, _, _ := strings.Cut(commentURL, "#"); path.Base(path.Dir(pageURL)) == "issues" {
		number, _ = strconv.ParseInt(path.Base(pageURL), 10, 64)
	}
	return number
}

func (g *gitHub) CanWrite(ctx context.Context, repo string, user User) (bool, error) {
	client, err := g.getClient(ctx, Ref{Repo: repo})
	if err != nil {
		return false, err
	}
	owner, name := Ref{Repo: repo}.splitRepo()
	level, response, err := client.Repositories.GetPermissionLevel(ctx, owner, name, user.Name)
	if response != nil && response.StatusCode == http.StatusNotFound {
		return false, nil
	}
	return level.GetPermission() == "admin" || level.GetPermission() == "write", err
}

func (g *gitHub) PostComment(ctx context.Context, ref Ref, comment Comment) (int64, error) {
	client, err := g.getClient(ctx, ref)
	if err != nil {
		return 0, err
	}
	owner, name := ref.splitRepo()
	body := github.IssueCommentRequest{Body: comment.Body}
	if comment.ID != 0 {
		_, _, err := client.Issues.UpdateComment(ctx, owner, name, comment.ID, body)
		return comment.ID, err
	}
	createdComment, _, err := client.Issues.CreateComment(ctx, owner, name, int(ref.Number), body)
	return createdComment.GetID(), err
}

// AddLabel builds the request itself, because go-github sends a JSON array and GitHub's API schema requires an object.
func (g *gitHub) AddLabel(ctx context.Context, ref Ref, label string) error {
	client, err := g.getClient(ctx, ref)
	if err != nil {
		return err
	}
	route := fmt.Sprintf("repos/%s/issues/%d/labels", ref.Repo, ref.Number)
	request, err := client.NewRequest(ctx, http.MethodPost, route, map[string][]string{"labels": {label}})
	if err == nil {
		_, err = client.Do(request, nil)
	}
	return err
}

// FetchAttachment sends no token, because GitHub documents no authentication for attachment URLs.
func (g *gitHub) FetchAttachment(ctx context.Context, ref Ref, link string) ([]byte, error) {
	inStore := allowDirectories(g.baseURL, "/user-attachments/", "/"+ref.Repo+"/files/")
	isContentHost := func(_, next *url.URL) bool {
		return g.baseURL.Host == "github.com" && next.Scheme == "https" &&
			strings.HasSuffix(next.Host, ".githubusercontent.com")
	}
	return downloadFile(ctx, g.baseURL, link, "", inStore, isContentHost)
}

// gitHubWebhooks parses the webhooks of GitHub and Gitea, which have the same format.
type gitHubWebhooks struct{}

func (gitHubWebhooks) FormatPullRef(number string) string { return "refs/pull/" + number + "/head" }

func (gitHubWebhooks) VerifyWebhook(header http.Header, payload []byte, secret string) (string, error) {
	signature := header.Get(github.SHA256SignatureHeader)
	if secret == "" || !strings.HasPrefix(signature, "sha256=") ||
		github.ValidateSignature(signature, payload, []byte(secret)) != nil {
		return "", ErrInvalidSignature
	}
	return header.Get(github.EventTypeHeader), nil
}

func (gitHubWebhooks) ParseEvent(kind string, payload []byte) (*Event, error) {
	type user struct{ Login string }
	var hook struct {
		Action string
		Issue  struct {
			Number      int64
			User        user
			PullRequest *struct{} `json:"pull_request"`
		}
		Comment struct {
			ID   int64
			Body string
			User user
		}
		Repository struct {
			FullName string `json:"full_name"`
		}
	}
	if kind != "issues" && kind != "issue_comment" {
		return nil, nil
	} else if err := json.Unmarshal(payload, &hook); err != nil {
		return nil, fmt.Errorf("the webhook payload cannot be parsed: %w", err)
	}
	event := &Event{Ref: Ref{hook.Repository.FullName, hook.Issue.Number}, Author: User{Name: hook.Issue.User.Login}}
	switch {
	case kind == "issues" && hook.Action == "opened":
	case kind == "issue_comment" && hook.Action == "created" && hook.Issue.PullRequest == nil:
		event.Author.Name, event.Comment = hook.Comment.User.Login, Comment{hook.Comment.ID, hook.Comment.Body}
	default:
		return nil, nil
	}
	return event, nil
}
