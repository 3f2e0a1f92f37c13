package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/triage"
	"github.com/rbisect/rbisect/internal/triage/bot"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/internal/triage/tracker"
)

func addTrackerFlags(flags *pflag.FlagSet, kindUsage string) {
	flags.SortFlags = false
	flags.String("tracker", "", "the `service`: github, gitlab or gitea "+kindUsage)
}

// A triageHandler implements rbisect triage.
type triageHandler struct{ searchHandler }

func newTriageCommand(h triageHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "triage ISSUE", Short: "Extract the repro from a bug report, and find what makes it fail",
		Long: `Extract the repro from a bug report, and find what makes it fail.

ISSUE is a Markdown file or an issue's URL. For a private issue, set RBISECT_TRACKER_TOKEN, and for a self-hosted
tracker also --tracker-url. The issue's code and commands run in a sandbox, for at most 20 minutes unless you give
--budget.

The exit codes are those of rbisect run. The code is 1 unless the symptom that the issue reports was seen. The report
then states whether the symptom is ruled out, or what is needed to decide.`,
		Example: "  rbisect triage issue.md --save repro/\n" +
			"  rbisect triage https://github.com/ROCm/composable_kernel/issues/1234 --library . --markdown",
		RunE: h.triageIssue,
	}
	addTrackerFlags(cmd.Flags(), "(default: detected from the URL)")
	cmd.Flags().String("tracker-url", "", "the web `address` of the tracker that RBISECT_TRACKER_TOKEN belongs to "+
		"(default: github.com or gitlab.com, according to the token's prefix)")
	cmd.Flags().String("save", "", "write the repro to this `directory`")
	cmd.Flags().Bool("offline", false, "download nothing: no attachment, no linked code and no toolchain")
	addOutputFlags(cmd.Flags())
	addSearchFlags(cmd.Flags())
	return cmd
}

func (h triageHandler) triageIssue(cmd *cobra.Command, args []string) error {
	name, build, err := splitArgs(cmd, args)
	if err != nil {
		return err
	}
	options, o, err := h.parseSearchOptions(cmd.Context())
	if err != nil {
		return err
	}
	request := triage.Request{
		Name: name, Search: bisect.Run, SaveDir: h.settings.getString("save"), Configure: h.settings.newConfigureFunc(build),
	}
	isOffline, err := h.settings.parseBool("offline")
	switch isURL := strings.Contains(name, "://"); {
	case err != nil:
	case isOffline && (isURL || git.IsURL(h.settings.getString("library"))):
		err = hint.New("with --offline, neither the issue nor the library can be a URL",
			"save the issue's text as a file, and clone the library")
	case isURL:
		err = h.readThread(cmd.Context(), &request)
	default:
		err = readIssueFile(&request, isOffline)
	}
	if err != nil {
		return err
	}
	isQuiet, _ := h.settings.parseBool("quiet")
	options, stopProgress := h.attachProgress(options, isQuiet)
	request.Options, request.FetchLink = options, (tracker.LinkClient{}).FetchLink
	if isOffline {
		request.Options.Confirm, request.FetchLink = nil, nil
	}
	r := result{path: secret.StripUserInfo(name)}
	r.report, err = triage.Run(cmd.Context(), request)
	stopProgress()
	if err != nil {
		return err
	}
	h.exitCode = r.exitCode()
	return errors.Join(h.publishResult([]result{r}, o, false), o.writeHTML([]result{r}))
}

func (h triageHandler) readThread(ctx context.Context, request *triage.Request) error {
	config, ref, err := tracker.ParseURL(request.Name)
	if err != nil {
		return err
	}
	config.Kind = cmp.Or(h.settings.getString("tracker"), config.Kind)
	configuredTracker := tracker.Config{
		Kind: h.settings.getString("tracker"), URL: h.settings.getString("tracker-url"),
		Token: h.settings.getString("tracker-token"),
	}
	if configuredTracker.IsTokenOrigin(config.URL) {
		config.Token = configuredTracker.Token
	} else if configuredTracker.Token != "" {
		h.printWarning(fmt.Sprintf("RBISECT_TRACKER_TOKEN is not sent to %s; if the token belongs to that tracker, "+
			"give its address with --tracker-url", config.URL))
	}
	service, err := tracker.New(config)
	if err != nil {
		return err
	}
	thread, err := service.FetchThread(ctx, ref)
	if err != nil {
		return hint.WrapError(fmt.Errorf("%s cannot be read as an issue of %s: %w", request.Name, config.Kind, err),
			"for a private issue, set RBISECT_TRACKER_TOKEN; if the service is wrong, name it with --tracker")
	}
	request.Posts = bot.ListPosts(thread)
	request.FetchAttachment = func(ctx context.Context, link issue.Link) ([]byte, error) {
		return service.FetchAttachment(ctx, ref, link.URL)
	}
	return nil
}

// readIssueFile reads the issue in the file request.Name. request.FetchAttachment resolves attachments in that file's
// directory first and then, unless isOffline, on GitHub.
func readIssueFile(request *triage.Request, isOffline bool) error {
	const maxIssueBytes = 16 << 20
	info, err := os.Stat(request.Name)
	if err != nil || info.IsDir() || info.Size() > maxIssueBytes {
		return hint.New(request.Name+" cannot be read as an issue's text",
			"name a Markdown file of up to 16 MB, or an issue's URL; for a repro's directory, use rbisect run")
	}
	data, err := os.ReadFile(request.Name)
	if err != nil {
		return err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	request.Posts = []string{string(text)}
	request.FetchAttachment = func(ctx context.Context, link issue.Link) ([]byte, error) {
		localPath, _ := url.PathUnescape(link.URL)
		if !filepath.IsLocal(localPath) || strings.Contains(localPath, "://") {
			localPath = path.Base(localPath)
		}
		if file, err := os.OpenInRoot(filepath.Dir(request.Name), localPath); err == nil {
			defer func() { _ = file.Close() }()
			return io.ReadAll(io.LimitReader(file, tracker.MaxAttachmentBytes))
		} else if isOffline {
			return nil, triage.ErrOffline
		}
		github, err := tracker.New(tracker.Config{Kind: "github"})
		if err != nil {
			return nil, err
		}
		return github.FetchAttachment(ctx, tracker.Ref{}, link.URL)
	}
	return err
}
