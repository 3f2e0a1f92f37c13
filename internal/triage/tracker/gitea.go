package tracker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	sdk "gitea.dev/sdk"
)

type gitea struct {
	gitHubWebhooks
	baseURL *url.URL
	token   string
}

func (g *gitea) getClient() *sdk.Client {
	// With an empty version NewClient sends no request, and so cannot fail.
	client, _ := sdk.NewClient(g.baseURL.String(), sdk.SetToken(g.token),
		sdk.SetHTTPClient(&http.Client{Transport: newOriginTransport(g.baseURL)}), sdk.SetGiteaVersion(""))
	return client
}

// fetchAllPages calls fetchPage for each page of a paginated list, and concatenates the items.
func fetchAllPages[T any](fetchPage func(sdk.ListOptions) ([]T, *sdk.Response, error)) (all []T, err error) {
	for page := 1; page != 0; {
		items, response, err := fetchPage(sdk.ListOptions{Page: page, PageSize: 50})
		if err != nil {
			return nil, err
		}
		all, page = append(all, items...), response.NextPage
	}
	return all, nil
}

func (g *gitea) FetchThread(ctx context.Context, ref Ref) (Thread, error) {
	client := g.getClient()
	owner, name := ref.splitRepo()
	issue, _, err := client.Issues.GetIssue(ctx, owner, name, ref.Number)
	if err != nil {
		return Thread{}, err
	}
	thread := Thread{Title: issue.Title, Body: issue.Body, Open: issue.State == sdk.StateOpen}
	// Gitea lists attachments separately from the body, which may have no links to them.
	thread.Body += g.fetchAttachmentLinks(ctx, ref)
	comments, err := fetchAllPages(func(page sdk.ListOptions) ([]*sdk.Comment, *sdk.Response, error) {
		options := sdk.ListIssueCommentOptions{ListOptions: page}
		return client.Issues.ListIssueComments(ctx, owner, name, ref.Number, options)
	})
	for _, comment := range comments {
		body := comment.Body + g.formatAttachmentLinks(comment.Attachments)
		thread.Comments = append(thread.Comments, Comment{comment.ID, body})
	}
	return thread, err
}

func (g *gitea) ListCommentsSince(ctx context.Context, repo string, since time.Time) (events []Event, err error) {
	owner, name := Ref{Repo: repo}.splitRepo()
	comments, err := fetchAllPages(func(page sdk.ListOptions) ([]*sdk.Comment, *sdk.Response, error) {
		options := sdk.ListIssueCommentOptions{ListOptions: page, Since: since}
		return g.getClient().Issues.ListRepoIssueComments(ctx, owner, name, options)
	})
	for _, c := range comments {
		if number := parseIssueNumber(c.HTMLURL); number != 0 && c.Poster != nil && !c.Created.Before(since) {
			events = append(events, Event{Ref{repo, number}, User{Name: c.Poster.UserName}, Comment{c.ID, c.Body}})
		}
	}
	return events, err
}

// fetchAttachmentLinks returns Markdown links to the attachments of ref. It bypasses the SDK, which does not limit the
// response size.
func (g *gitea) fetchAttachmentLinks(ctx context.Context, ref Ref) string {
	var attachments []*sdk.Attachment
	listPath := fmt.Sprintf("/api/v1/repos/%s/issues/%d/assets", ref.Repo, ref.Number)
	inStore := allowDirectories(g.baseURL, listPath)
	data, err := downloadFile(ctx, g.baseURL, g.baseURL.String()+listPath, g.formatAuthorization(), inStore, denyRedirect)
	if err == nil {
		_ = json.Unmarshal(data, &attachments)
	}
	return g.formatAttachmentLinks(attachments)
}

func (g *gitea) formatAttachmentLinks(attachments []*sdk.Attachment) (text string) {
	for _, a := range attachments {
		text += fmt.Sprintf("\n\n[%s](%s/attachments/%s)", a.Name, g.baseURL, a.UUID)
	}
	return text
}

func (g *gitea) formatAuthorization() string {
	if g.token == "" {
		return ""
	}
	return "token " + g.token
}

func (g *gitea) CanWrite(ctx context.Context, repo string, user User) (bool, error) {
	owner, name := Ref{Repo: repo}.splitRepo()
	result, response, err := g.getClient().Repositories.CollaboratorPermission(ctx, owner, name, user.Name)
	switch {
	case response != nil && response.StatusCode == http.StatusForbidden:
		return false, errors.New("on Gitea, only a repository's administrators can see who may write to it; " +
			"make the bot's user an administrator")
	case err != nil || result == nil:
		return false, err
	}
	writers := []sdk.AccessMode{sdk.AccessModeWrite, sdk.AccessModeAdmin, sdk.AccessModeOwner}
	return slices.Contains(writers, result.Permission), nil
}

func (g *gitea) PostComment(ctx context.Context, ref Ref, comment Comment) (int64, error) {
	owner, name := ref.splitRepo()
	if comment.ID != 0 {
		edit := sdk.EditIssueCommentOption{Body: comment.Body}
		_, _, err := g.getClient().Issues.EditIssueComment(ctx, owner, name, comment.ID, edit)
		return comment.ID, err
	}
	createOptions := sdk.CreateIssueCommentOption{Body: comment.Body}
	createdComment, _, err := g.getClient().Issues.CreateIssueComment(ctx, owner, name, ref.Number, createOptions)
	if err != nil {
		return 0, err
	}
	return createdComment.ID, nil
}

// AddLabel creates label if it does not exist. GitHub and GitLab do that implicitly.
func (g *gitea) AddLabel(ctx context.Context, ref Ref, label string) error {
	client := g.getClient()
	owner, name := ref.splitRepo()
	labels, err := fetchAllPages(func(page sdk.ListOptions) ([]*sdk.Label, *sdk.Response, error) {
		return client.Repositories.ListRepoLabels(ctx, owner, name, sdk.ListLabelsOptions{ListOptions: page})
	})
	if err != nil {
		return err
	}
	labels = slices.DeleteFunc(labels, func(l *sdk.Label) bool { return l.Name != label })
	if len(labels) == 0 {
		createOptions := sdk.CreateLabelOption{Name: label, Color: "#ededed"}
		createdComment, _, err := client.Repositories.CreateLabel(ctx, owner, name, createOptions)
		if err != nil {
			return err
		}
		labels = append(labels, createdComment)
	}
	option := sdk.IssueLabelsOption{Labels: []int64{labels[0].ID}}
	_, _, err = client.Issues.AddIssueLabels(ctx, owner, name, ref.Number, option)
	return err
}

func (g *gitea) FetchAttachment(ctx context.Context, ref Ref, link string) ([]byte, error) {
	inStore := allowDirectories(g.baseURL, "/attachments/", "/"+ref.Repo+"/attachments/")
	return downloadFile(ctx, g.baseURL, link, g.formatAuthorization(), inStore, denyRedirect)
}
