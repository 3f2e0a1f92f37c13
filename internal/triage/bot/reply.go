package bot

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/internal/triage"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/internal/triage/tracker"
	"github.com/rbisect/rbisect/repro"
)

const (
	// markerPrefix starts the hidden HTML comment at the top of each of the bot's replies.
	markerPrefix = "<!-- rbisect "
	// editInterval is the delay between progress updates. It stays below GitHub's limit of 500 posts per hour.
	editInterval = 20 * time.Second
)

// ListPosts returns the issue body and the comments of thread, excluding the bot's replies.
func ListPosts(thread tracker.Thread) []string {
	posts := []string{thread.Title + "\n\n" + thread.Body}
	for _, comment := range thread.Comments {
		if !strings.HasPrefix(comment.Body, markerPrefix) {
			posts = append(posts, comment.Body)
		}
	}
	return posts
}

// postReply creates j's reply with text, or edits the reply if j.CommentID is set.
func (b *Bot) postReply(ctx context.Context, j *job, text string) (err error) {
	reply := tracker.Comment{ID: j.CommentID, Body: markerPrefix + j.Marker + " -->\n" + text}
	id, err := b.Tracker.PostComment(ctx, j.Event.Ref, reply)
	if err != nil || id == j.CommentID {
		return err
	}
	j.CommentID = id
	return b.saveJob(j)
}

// processJob runs j and returns its reply. An error means that the tracker failed or the bot is stopping, so the job
// can be retried.
func (b *Bot) processJob(ctx context.Context, j *job) (string, error) {
	isCommand := j.Event.Comment.ID != 0
	if isCommand {
		if canWrite, err := b.Tracker.CanWrite(ctx, j.Event.Repo, j.Event.Author); !canWrite {
			b.Log.Info("command rejected", "job", j.Key, "user", j.Event.Author.Name, "error", err)
			return "", err
		}
	}
	thread, err := b.Tracker.FetchThread(ctx, j.Event.Ref)
	if err != nil {
		return "", err
	}
	// A webhook payload does not always indicate that its comment is internal, and neither does a job stored by an
	// earlier release.
	if slices.Contains(thread.InternalCommentIDs, j.Event.Comment.ID) {
		b.Log.Info("command in an internal note ignored", "job", j.Key)
		return "", nil
	}
	if i := findReplyIndex(thread, markerPrefix+j.Marker); i >= 0 {
		j.CommentID = thread.Comments[i].ID
	} else {
		j.CommentID = 0
	}
	cmd, err := parseCommand(findCommand(j.Event.Comment.Body))
	var report *bisect.Report
	if err == nil && isCommand {
		if err := b.postReply(ctx, j, "rbisect is extracting a repro from this issue."); err != nil {
			return "", err
		}
	}
	if err == nil {
		report, err = b.searchIssue(ctx, j, thread, cmd)
	}

	var text string
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case !isCommand && j.CommentID == 0 && (err != nil || len(report.Failures) == 0):
		// Without a command, the bot replies only if it reproduced a failure.
		b.Log.Info("no reply to a new issue", "job", j.Key, "error", err)
		return "", nil
	case err != nil:
		text = render.FormatMarkdownError(err.Error(), hint.ExtractFromError(err))
	default:
		text = render.FormatMarkdown(report, render.CommentLimit)
	}
	if err := b.postReply(ctx, j, text); err != nil || report == nil {
		return text, err
	}
	if report.Status == bisect.Reproduced && report.Baseline.Revision != "" {
		j.Watch = &retestState{report.Baseline.Revision, report.Baseline.Toolchain, time.Now()}
	}
	b.addStatusLabel(ctx, j, report.Status)
	return text, nil
}

// findReplyIndex returns the index of the first comment in thread that starts with marker, or -1.
func findReplyIndex(thread tracker.Thread, marker string) int {
	return slices.IndexFunc(thread.Comments, func(c tracker.Comment) bool { return strings.HasPrefix(c.Body, marker) })
}

func (b *Bot) addStatusLabel(ctx context.Context, j *job, status bisect.Status) {
	if b.Labels && status != bisect.Stopped {
		if err := b.Tracker.AddLabel(ctx, j.Event.Ref, "rbisect: "+string(status)); err != nil {
			b.Log.Warn("label not set", "job", j.Key, "error", err)
		}
	}
}

func (b *Bot) newTriageRequest(ref tracker.Ref, thread tracker.Thread, cmd command) triage.Request {
	request := triage.Request{Name: "This issue", Posts: ListPosts(thread), Options: b.Options, Search: bisect.Run}
	request.FetchAttachment = func(ctx context.Context, link issue.Link) ([]byte, error) {
		return b.Tracker.FetchAttachment(ctx, ref, link.URL)
	}
	request.FetchLink = tracker.LinkClient{}.FetchLink
	request.Configure = func(s *repro.Settings) error {
		err := errors.Join(b.Configure(s), cmd.applyTo(s))
		s.Library, s.Fix = strings.ReplaceAll(s.Library, "{repo}", ref.Repo), cmd.fixRevision
		if cmd.pullNumber != "" {
			s.Fix = b.Tracker.FormatPullRef(cmd.pullNumber)
		}
		return err
	}
	if cmd.isVerify {
		request.Search = bisect.Verify
	}
	return request
}

// searchIssue triages the issue, and updates the reply with the progress every editInterval.
func (b *Bot) searchIssue(ctx context.Context, j *job, thread tracker.Thread, cmd command) (*bisect.Report, error) {
	if cmd.isVerify && !cmd.hasFixTarget() {
		if commit := findReproducedRevision(thread); commit != "" {
			cmd.settings = append(cmd.settings, setting{"bad", commit})
		}
	}
	var mu sync.Mutex
	var trials []string
	request := b.newTriageRequest(j.Event.Ref, thread, cmd)
	request.Options.Progress = func(event bisect.Event) {
		mu.Lock()
		defer mu.Unlock()
		switch event.Kind {
		case bisect.Warned:
			b.Log.Warn(event.Text, "job", j.Key)
		case bisect.Tried:
			trials = append(trials, fmt.Sprintf("%-9s %s: %s", event.Axis, event.Point, event.Verdict))
		}
	}
	done := make(chan struct{})
	var editorGroup conc.WaitGroup
	defer editorGroup.Wait()
	defer close(done)
	editorGroup.Go(func() {
		for postedCount := 0; ; {
			select {
			case <-done:
				return
			case <-time.After(editInterval):
			}
			mu.Lock()
			trialCount, latestTrials := len(trials), slices.Clone(trials[max(0, len(trials)-8):])
			mu.Unlock()
			if trialCount > postedCount {
				_ = b.postReply(ctx, j, render.FormatMarkdownProgress(trialCount, latestTrials))
				postedCount = trialCount
			}
		}
	})
	return triage.Run(ctx, request)
}

// reproducedAt also matches the stored comments of earlier releases, which omit "commit".
var reproducedAt = regexp.MustCompile(`This issue has \d+ .* at (?:commit )?([0-9a-f]{9})\.`)

// findReproducedRevision returns the revision at which an earlier reply reproduced the issue, or "". Any user can forge
// such a comment to select the commit. That is safe, because the build is sandboxed and the reply states the commit.
func findReproducedRevision(thread tracker.Thread) string {
	for _, comment := range slices.Backward(thread.Comments) {
		match := reproducedAt.FindStringSubmatch(comment.Body)
		if match != nil && strings.HasPrefix(comment.Body, markerPrefix) {
			return match[1]
		}
	}
	return ""
}

// retestIssue tests j's issue against the library's latest revision, and posts a new comment if it is fixed.
func (b *Bot) retestIssue(ctx context.Context, j *job) error {
	thread, err := b.Tracker.FetchThread(ctx, j.Event.Ref)
	if err != nil {
		return err
	} else if !thread.Open || slices.Contains(thread.InternalCommentIDs, j.Event.Comment.ID) {
		j.Watch = nil
		return nil
	}
	cmd, _ := parseCommand(findCommand(j.Event.Comment.Body))
	cmd.isVerify = true
	cmd.settings = append(cmd.settings,
		setting{"bad", j.Watch.Revision}, setting{"toolchain", j.Watch.Toolchain}, setting{"axes", "opt,commit"})
	report, err := triage.Run(ctx, b.newTriageRequest(j.Event.Ref, thread, cmd))
	if err != nil || report.Status != bisect.Fixed {
		return err
	}
	marker := markerPrefix + j.Marker[:13] + " fixed -->\n"
	if findReplyIndex(thread, marker) < 0 {
		reply := tracker.Comment{Body: marker + render.FormatMarkdown(report, render.CommentLimit)}
		if _, err := b.Tracker.PostComment(ctx, j.Event.Ref, reply); err != nil {
			return err
		}
	}
	j.Watch = nil
	b.addStatusLabel(ctx, j, report.Status)
	return nil
}
