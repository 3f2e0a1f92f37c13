// Package bot responds to /rbisect commands in issue comments. docs/bot.md describes it for operators.
package bot

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/triage/tracker"
	"github.com/rbisect/rbisect/repro"
)

// A Bot handles the events of one tracker.
type Bot struct {
	Tracker tracker.Tracker
	// Repos is the allowlist of repositories. If it is empty, all are allowed.
	Repos []string
	// NewIssues enables searching each new issue without a command. Labels enables labeling issues with the result.
	NewIssues, Labels bool
	// RetestInterval is the interval between checks of whether a reproduced issue is fixed. 0 disables them.
	RetestInterval time.Duration
	// MaxConcurrentJobs is the maximum number of concurrent jobs.
	MaxConcurrentJobs int

	// Configure applies the operator's settings. In the library's URL, {repo} expands to the issue's repository.
	Configure func(*repro.Settings) error
	Options   bisect.Options
	Log       *slog.Logger

	// saveJob stores a job's progress.
	saveJob func(*job) error
}

// needsJob reports whether event is a command or an enabled new issue, in an allowed repository.
func (b *Bot) needsJob(event *tracker.Event) bool {
	isEventRepo := func(repo string) bool { return strings.EqualFold(repo, event.Repo) }
	if event == nil || len(b.Repos) > 0 && !slices.ContainsFunc(b.Repos, isEventRepo) {
		return false
	}
	return event.Comment.ID == 0 && b.NewIssues || findCommand(event.Comment.Body) != ""
}

// HandleEvent handles one event without verifying a signature, as in a GitHub Action. It returns the reply, or "" if it
// posted none.
func (b *Bot) HandleEvent(ctx context.Context, kind string, payload []byte) (string, error) {
	event, err := b.Tracker.ParseEvent(kind, payload)
	if err != nil || !b.needsJob(event) {
		return "", err
	}
	b.saveJob = func(*job) error { return nil }
	return b.processJob(ctx, newJob(*event))
}

// ServeWebhooks receives webhooks on address until ctx is done, and stores jobs in dir. An interrupted job runs again
// at the next start.
func (b *Bot) ServeWebhooks(ctx context.Context, address, secret, dir string) (err error) {
	if secret == "" {
		return hint.New("the bot does not start without a secret for its webhooks",
			"set RBISECT_WEBHOOK_SECRET to the secret in the tracker's webhook settings")
	}
	jobs, err := openJobStore(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, jobs.db.Close()) }()
	b.saveJob = func(j *job) error {
		_, err := jobs.putJob(j, true)
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return hint.WrapError(err, "give --listen a free address, such as 127.0.0.1:8080")
	}
	jobAdded := make(chan struct{}, 1)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	routes.HandleFunc("POST /hook", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(b.receiveWebhook(r, secret, jobs))
		select {
		case jobAdded <- struct{}{}:
		default:
		}
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute}
	var serverGroup conc.WaitGroup
	defer serverGroup.Wait()
	serverGroup.Go(func() { _ = server.Serve(listener) })
	defer func() { _ = server.Shutdown(context.WithoutCancel(ctx)) }()
	b.Log.Info("listening", "address", listener.Addr().String())

	ctx, stop := context.WithCancel(ctx)
	var recoveryGroup conc.WaitGroup
	defer recoveryGroup.Wait()
	defer stop()
	recoveryGroup.Go(func() { b.recoverMissedCommands(ctx, jobs) })
	return b.runJobs(ctx, jobs, jobAdded)
}

// receiveWebhook stores the job for r before it returns the HTTP status, because trackers do not retry a delivery.
func (b *Bot) receiveWebhook(r *http.Request, secret string, jobs jobStore) (status int) {
	const maxPayload = 25 << 20
	payload, err := io.ReadAll(io.LimitReader(r.Body, maxPayload))
	if err != nil {
		return http.StatusBadRequest
	}
	kind, err := b.Tracker.VerifyWebhook(r.Header, payload, secret)
	if err != nil {
		return http.StatusUnauthorized
	}
	// Respond with 200 to a malformed payload, because GitLab disables a webhook after repeated errors.
	event, err := b.Tracker.ParseEvent(kind, payload)
	if err != nil {
		b.Log.Warn("hook ignored", "error", err)
	}
	if !b.needsJob(event) {
		return http.StatusOK
	}
	j := newJob(*event)
	isNew, err := jobs.putJob(j, false)
	if err != nil {
		b.Log.Error("job not stored", "error", err)
		return http.StatusInternalServerError
	}
	b.Log.Info("hook", "job", j.Key, "repeated", !isNew)
	return http.StatusAccepted
}
