package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/triage/bot"
	"github.com/rbisect/rbisect/internal/triage/tracker"
)

// A botHandler implements rbisect bot.
type botHandler struct{ searchHandler }

func newBotCommand(h botHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "bot", Short: "Reply to /rbisect comments on GitHub, GitLab or Gitea issues", Args: requireNoArgs,
		RunE: h.runBot,
		Long: `Reply to /rbisect comments on GitHub, GitLab or Gitea issues.

The bot receives webhooks at /hook, which must be signed with RBISECT_WEBHOOK_SECRET. It searches the issue's repro,
and posts the result with RBISECT_TRACKER_TOKEN or as a GitHub App.

Any flags of rbisect run that you give here apply to every search. In --library, {repo} expands to the issue's
repository.`,
		Example: "  RBISECT_WEBHOOK_SECRET=... RBISECT_TRACKER_TOKEN=... " +
			"rbisect bot --library 'https://github.com/{repo}' --repos ROCm/composable_kernel",
	}
	flags := cmd.Flags()
	addTrackerFlags(flags, "(default github)")
	flags.String("tracker-url", "", "the tracker's web `address` (default: github.com or gitlab.com)")
	flags.String("listen", "127.0.0.1:8080", "the `address` on which to receive webhooks")
	flags.String("github-app-id", "", "post as the GitHub App with this `number`")
	flags.String("github-app-key", "", "the `file` with the GitHub App's private key")
	flags.Var(new(listFlag), "repos", "reply only in these `repositories`")
	flags.Bool("new-issues", false, "search each new issue automatically, and reply if it reproduces")
	flags.String("at-once", "", "the `number` of issues to process concurrently (default 2)")
	flags.Bool("labels", false, "label each issue with the result")
	flags.String("retest", "",
		"retest reproduced issues that are still open after this `time`, and comment when one is fixed")
	flags.Bool("action", false, "handle the event that started this GitHub Actions job, and write the job's summary")
	addSearchFlags(flags)
	return cmd
}

func (h botHandler) newTracker() (tracker.Tracker, error) {
	s := h.settings
	config := tracker.Config{
		Kind: cmp.Or(s.getString("tracker"), "github"), URL: s.getString("tracker-url"), Token: s.getString("tracker-token"),
	}
	err := s.parseCount("github-app-id", &config.AppID)
	if err == nil && config.AppID != 0 {
		if config.AppKey, err = os.ReadFile(s.getString("github-app-key")); err != nil {
			err = hint.WrapError(err, "give --github-app-key the file with the App's private key")
		}
	} else if err == nil && config.Token == "" {
		err = hint.New("the bot has no token to post with",
			"set RBISECT_TRACKER_TOKEN, or give it --github-app-id and --github-app-key")
	}
	if err != nil {
		return nil, err
	}
	return tracker.New(config)
}

func (h botHandler) runBot(cmd *cobra.Command, _ []string) error {
	ctx, s := cmd.Context(), h.settings
	repos := strings.FieldsFunc(s.getString("repos"), func(r rune) bool { return r == ',' })
	b := &bot.Bot{Log: h.newLogger(), Configure: h.settings.newConfigureFunc(""), Repos: repos}
	var trackerErr, optionsErr, newIssuesErr, labelsErr error
	b.Tracker, trackerErr = h.newTracker()
	b.Options, _, optionsErr = h.parseSearchOptions(ctx)
	b.NewIssues, newIssuesErr = s.parseBool("new-issues")
	b.Labels, labelsErr = s.parseBool("labels")
	isAction, actionErr := s.parseBool("action")
	retestErr := s.parseDuration("retest", &b.RetestInterval)
	concurrency := int64(2)
	concurrencyErr := s.parseCount("at-once", &concurrency)
	b.MaxConcurrentJobs = int(concurrency)
	err := errors.Join(trackerErr, optionsErr, newIssuesErr, labelsErr, actionErr, retestErr, concurrencyErr)
	if err != nil {
		return err
	}
	// An untrusted report must start no download. No files are saved, since the issue's readers cannot open them.
	b.Options.Confirm, b.Options.OutDir = nil, os.DevNull
	if b.Options.Cluster.URL == "" {
		if _, err := sandbox.New(ctx, sandbox.DefaultLimits, false); err != nil {
			return err
		}
	}
	if isAction {
		return h.handleActionEvent(ctx, b)
	}
	if s.installDir() == "" {
		return hint.New("there is no directory for the bot's jobs", "specify one with --data-dir")
	}
	jobDir := filepath.Join(filepath.Dir(s.installDir()), "bot")
	return b.ServeWebhooks(ctx, s.getString("listen"), s.getString("webhook-secret"), jobDir)
}

func (h botHandler) handleActionEvent(ctx context.Context, b *bot.Bot) (err error) {
	payload, err := os.ReadFile(os.Getenv("GITHUB_EVENT_PATH"))
	if err != nil {
		return hint.WrapError(err, "--action is for a step of a GitHub Actions job, which sets GITHUB_EVENT_PATH")
	}
	// The Actions runner executes log lines that parse as workflow commands, and the issue controls some lines.
	token := rand.Text()
	h.printDiagnostic("::stop-commands::" + token)
	defer h.printDiagnostic("::" + token + "::")
	text, err := b.HandleEvent(ctx, os.Getenv("GITHUB_EVENT_NAME"), payload)
	if path := os.Getenv("GITHUB_STEP_SUMMARY"); path != "" && text != "" {
		summary, openErr := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		err = errors.Join(err, openErr)
		if openErr == nil {
			_, writeErr := fmt.Fprintln(summary, text)
			err = errors.Join(err, writeErr, summary.Close())
		}
	}
	if err != nil {
		h.printError(err)
		h.exitCode = exitError
	}
	return nil
}
