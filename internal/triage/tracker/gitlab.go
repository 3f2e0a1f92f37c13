package tracker

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

type gitLab struct {
	baseURL *url.URL
	token   string
	client  *gitlab.Client
}

func newGitLab(config Config, baseURL *url.URL) (*gitLab, error) {
	client, err := gitlab.NewClient(config.Token, gitlab.WithBaseURL(baseURL.String()),
		gitlab.WithHTTPClient(&http.Client{Transport: newOriginTransport(baseURL)}), gitlab.WithoutRetries())
	return &gitLab{baseURL, config.Token, client}, err
}

func (*gitLab) FormatPullRef(number string) string { return "refs/merge-requests/" + number + "/head" }

// VerifyWebhook compares X-Gitlab-Token with secret, because GitLab sends the secret instead of a signature.
func (*gitLab) VerifyWebhook(header http.Header, _ []byte, secret string) (string, error) {
	actual, expected := sha256.Sum256([]byte(header.Get("X-Gitlab-Token"))), sha256.Sum256([]byte(secret))
	if secret == "" || subtle.ConstantTimeCompare(actual[:], expected[:]) != 1 {
		return "", ErrInvalidSignature
	}
	return header.Get("X-Gitlab-Event"), nil
}

func (*gitLab) ParseEvent(kind string, payload []byte) (*Event, error) {
	var hook struct {
		Kind      string `json:"object_kind"`
		EventType string `json:"event_type"`
		User      struct {
			ID       int64
			Username string
		}
		Project struct {
			Path string `json:"path_with_namespace"`
		}
		Object struct {
			ID, IID      int64
			Action, Note string
			Internal     bool
			On           string `json:"noteable_type"`
		} `json:"object_attributes"`
		Issue struct {
			IID          int64
			Confidential bool
		}
	}
	if err := json.Unmarshal(payload, &hook); err != nil {
		return nil, fmt.Errorf("the %s cannot be parsed: %w", kind, err)
	}
	event := &Event{Ref: Ref{hook.Project.Path, hook.Object.IID}, Author: User{hook.User.Username, hook.User.ID}}
	// Older servers omit "internal". They send the type confidential_note for an internal note, and for every note on a
	// confidential issue.
	isInternal := hook.Object.Internal || hook.EventType == "confidential_note" && !hook.Issue.Confidential
	switch {
	case hook.Kind == "issue" && hook.Object.Action == "open":
	case hook.Kind == "note" && hook.Object.On == "Issue" && hook.Object.Action != "update" && !isInternal:
		event.Number, event.Comment = hook.Issue.IID, Comment{hook.Object.ID, hook.Object.Note}
	default:
		return nil, nil
	}
	return event, nil
}

func (g *gitLab) FetchThread(ctx context.Context, ref Ref) (Thread, error) {
	issue, _, err := g.client.Issues.GetIssue(ref.Repo, ref.Number, gitlab.WithContext(ctx))
	if err != nil {
		return Thread{}, err
	}
	thread := Thread{Title: issue.Title, Body: issue.Description, Open: issue.State == "opened"}
	notes, err := g.listNotes(ctx, ref)
	for _, note := range notes {
		if isInternalNote(note) {
			thread.InternalCommentIDs = append(thread.InternalCommentIDs, note.ID)
		} else {
			thread.Comments = append(thread.Comments, Comment{note.ID, note.Body})
		}
	}
	return thread, err
}

// isInternalNote reports whether note is hidden from some readers of its issue.
func isInternalNote(note *gitlab.Note) bool {
	return note.Internal || note.Confidential //nolint:staticcheck // older servers set only Confidential
}

// listNotes returns the notes of ref, oldest first, excluding system notes.
func (g *gitLab) listNotes(ctx context.Context, ref Ref) (all []*gitlab.Note, err error) {
	options := &gitlab.ListIssueNotesOptions{PerPage: 100, Page: 1, Sort: new("asc")}
	for options.Page != 0 {
		notes, response, err := g.client.Notes.ListIssueNotes(ref.Repo, ref.Number, options, gitlab.WithContext(ctx))
		if response != nil && response.StatusCode == http.StatusUnauthorized && g.token == "" {
			break // even a public issue's comments need a token
		} else if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(notes, func(note *gitlab.Note) bool { return note.System })...)
		options.Page = response.NextPage
	}
	return all, nil
}

// ListCommentsSince iterates over the issues updated after since, because GitLab cannot list a project's comments.
func (g *gitLab) ListCommentsSince(ctx context.Context, repo string, since time.Time) (events []Event, err error) {
	options := &gitlab.ListProjectIssuesOptions{
		PerPage: 100, Page: 1, UpdatedAfter: &since,
	}
	for options.Page != 0 {
		issues, response, err := g.client.Issues.ListProjectIssues(repo, options, gitlab.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		for _, issue := range issues {
			ref := Ref{repo, issue.IID}
			notes, err := g.listNotes(ctx, ref)
			if err != nil {
				return nil, err
			}
			for _, note := range notes {
				if note.CreatedAt != nil && !note.CreatedAt.Before(since) && !isInternalNote(note) {
					author := User{note.Author.Username, note.Author.ID}
					events = append(events, Event{ref, author, Comment{note.ID, note.Body}})
				}
			}
		}
		options.Page = response.NextPage
	}
	return events, nil
}

func (g *gitLab) CanWrite(ctx context.Context, repo string, user User) (bool, error) {
	member, response, err := g.client.ProjectMembers.GetInheritedProjectMember(repo, user.ID, gitlab.WithContext(ctx))
	if response != nil && response.StatusCode == http.StatusNotFound {
		return false, nil
	}
	return err == nil && member.AccessLevel >= gitlab.DeveloperPermissions, err
}

func (g *gitLab) PostComment(ctx context.Context, ref Ref, comment Comment) (int64, error) {
	if comment.ID != 0 {
		edit := &gitlab.UpdateIssueNoteOptions{Body: &comment.Body}
		_, _, err := g.client.Notes.UpdateIssueNote(ref.Repo, ref.Number, comment.ID, edit, gitlab.WithContext(ctx))
		return comment.ID, err
	}
	createOptions := &gitlab.CreateIssueNoteOptions{Body: &comment.Body}
	note, _, err := g.client.Notes.CreateIssueNote(ref.Repo, ref.Number, createOptions, gitlab.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	return note.ID, nil
}

func (g *gitLab) AddLabel(ctx context.Context, ref Ref, label string) error {
	updateOptions := &gitlab.UpdateIssueOptions{AddLabels: &gitlab.LabelOptions{label}}
	_, _, err := g.client.Issues.UpdateIssue(ref.Repo, ref.Number, updateOptions, gitlab.WithContext(ctx))
	return err
}

var uploadPath = regexp.MustCompile(`/uploads/([0-9a-f]{32}/[^/]+)$`)

// FetchAttachment downloads link through the API. It accepts only uploads of the project ref.Repo.
func (g *gitLab) FetchAttachment(ctx context.Context, ref Ref, link string) ([]byte, error) {
	uploadURL, err := g.baseURL.Parse(link)
	if err != nil || !isSameOrigin(uploadURL, g.baseURL) || !uploadPath.MatchString(uploadURL.EscapedPath()) {
		return nil, errOutsideTracker
	}
	authorization := ""
	if g.token != "" {
		authorization = "Bearer " + g.token
	}
	file := uploadPath.FindStringSubmatch(uploadURL.EscapedPath())[1]
	apiLink := g.baseURL.String() + "/api/v4/projects/" + url.PathEscape(ref.Repo) + "/uploads/" + file
	inStore := allowDirectories(g.baseURL, "/api/v4/projects/"+ref.Repo+"/uploads/")
	return downloadFile(ctx, g.baseURL, apiLink, authorization, inStore, allowObjectStorage(inStore))
}

// allowObjectStorage accepts the redirect from GitLab's API to an upload in object storage. Any host is allowed,
// because GitLab's administrator configures it and an issue's author cannot. A second redirect is rejected.
func allowObjectStorage(isUpload urlFilter) redirectFilter {
	return func(from, to *url.URL) bool {
		keepsTLS := to.Scheme == "https" || to.Scheme == from.Scheme
		return isUpload(from) && !isSameOrigin(from, to) && keepsTLS && to.User == nil
	}
}
