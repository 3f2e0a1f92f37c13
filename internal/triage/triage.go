// Package triage extracts a repro from a bug report and runs the search on it. A report is untrusted, so its repro runs
// only in the sandbox.
package triage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/internal/triage/tracker"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// DefaultBudget limits the time spent on one report, unless the user's settings have a budget.
const DefaultBudget = 20 * time.Minute

// maxAttempts is the maximum number of commands to try from one thread.
const maxAttempts = 8

// A SearchFunc is bisect.Run or bisect.Verify.
type SearchFunc func(context.Context, *repro.Repro, bisect.Options) (*bisect.Report, error)

// A Request contains a bug report and the options for its search.
type Request struct {
	Name string
	// Posts holds the issue body, followed by each comment. FetchAttachment downloads an attachment that they link to.
	Posts           []string
	FetchAttachment func(ctx context.Context, link issue.Link) ([]byte, error)
	// FetchLink downloads the code at an external link. If it is nil, no link is followed.
	FetchLink func(ctx context.Context, link tracker.Link) (post string, err error)
	// Configure applies the user's settings, which override those from the report.
	Configure func(*repro.Settings) error
	Options   bisect.Options
	Search    SearchFunc
	// SaveDir, if set, is a directory to write the repro to.
	SaveDir string
}

// A triager holds the state of one request.
type triager struct {
	Request
	draft issue.Draft
	// baseRepro is the repro, with the settings common to all candidates.
	baseRepro *repro.Repro
	// hasFailureCriteria is true if the user's settings or an attached rbisect.yaml define the failure.
	hasFailureCriteria bool
	// hasAttachedBuild is true if an attached rbisect.yaml defines the build.
	hasAttachedBuild     bool
	hasMissingAttachment bool
}

// Run extracts a repro from request.Posts, selects the command that fails as reported, and searches it.
func Run(ctx context.Context, request Request) (*bisect.Report, error) {
	// request.Search redacts the report that it returns. The name and the notes that quote the issue are added later.
	redactor := secret.NewEnvironmentRedactor()
	request.Name = redactor.RedactText(secret.StripUserInfo(request.Name))
	report, err := searchIssue(ctx, request, redactor)
	if err != nil {
		return nil, redactor.RedactError(err)
	}
	report.Notes = secret.MapStrings(report.Notes, redactor.RedactText)
	return report, nil
}

// searchIssue implements Run. It adds the credentials in the issue's commands to redactor.
func searchIssue(ctx context.Context, request Request, redactor *secret.Redactor) (*bisect.Report, error) {
	var userSettings repro.Settings
	if err := request.Configure(&userSettings); err != nil {
		return nil, err
	}
	budget := cmp.Or(userSettings.Budget, DefaultBudget)
	ctx, cancel := context.WithTimeoutCause(ctx, budget, errors.New("the budget expired"))
	defer cancel()
	request.Options.Untrusted = true
	tr := &triager{Request: request}
	attachedSettings, fetchNotes := tr.extractDraft(ctx)
	hasCommand := hasBuildCommand(attachedSettings) || hasBuildCommand(userSettings)
	if missingMessage := tr.draft.DescribeMissing(); missingMessage != "" && !hasCommand && len(fetchNotes) > 0 {
		fetchNotes = append(fetchNotes, "Paste the code into the issue, with its command.")
		return tr.newEmptyReport(bisect.Inconclusive, fetchNotes), nil
	} else if missingMessage != "" && !hasCommand {
		return tr.newEmptyReport(bisect.NoRepro, []string{missingMessage}), nil
	}
	tr.baseRepro = tr.assembleRepro(attachedSettings, userSettings)
	tr.hasFailureCriteria = hasFailureCriteria(attachedSettings) || hasFailureCriteria(userSettings)
	tr.draft.HasReporterCommand = tr.draft.HasReporterCommand || hasCommand
	tr.hasAttachedBuild = hasBuildCommand(attachedSettings)

	selectedCandidate, report, err := tr.selectCandidate(ctx)
	redactor.AddCommand(selectedCandidate.settings.Build)
	redactor.AddCommand(selectedCandidate.settings.Run)
	if err == nil && report.Status == bisect.Reproduced && request.SaveDir != "" {
		savedSettings := selectedCandidate.settings
		savedSettings.Toolchain = report.Baseline.Toolchain
		err = tr.saveRepro(savedSettings)
	} else if err == nil && request.SaveDir != "" {
		err = tr.saveRepro(selectedCandidate.settings)
	}
	if err == nil && report.Status == bisect.Reproduced {
		report, err = tr.searchCandidate(ctx, selectedCandidate, tr.newSymptomMatcher(), tr.Options)
	}
	if err != nil {
		return nil, err
	}
	if report.Status == bisect.NotReproduced && tr.hasMissingAttachment {
		report = tr.newEmptyReport(bisect.Inconclusive, []string{"The build succeeds, but it may need an attachment."})
	}
	if report.Status == bisect.Inconclusive { // list the missing information first
		report.Notes = slices.Concat(report.Notes, fetchNotes, tr.draft.Assumptions, selectedCandidate.assumptions)
	} else {
		failureNotes := tr.annotateFailures(report, selectedCandidate)
		report.Notes = slices.Concat(fetchNotes, tr.draft.Assumptions, selectedCandidate.assumptions, failureNotes,
			report.Notes)
	}
	tr.makePortable(report)
	return report, nil
}

// maxLinks is the maximum number of external links to download.
const maxLinks = 3

// extractDraft sets tr.draft. It follows links only while the draft lacks its code or its command. It returns the
// settings of an attached rbisect.yaml, and a note for each failed download.
func (tr *triager) extractDraft(ctx context.Context) (attachedSettings repro.Settings, fetchNotes []string) {
	files, attachedSettings, fetchNotes := tr.fetchAttachments(ctx)
	tr.draft, tr.hasMissingAttachment = issue.ExtractDraft(tr.Posts, files), len(fetchNotes) > 0
	posts, externalLinks := slices.Clone(tr.Posts), tracker.FindLinks(tr.Posts)
	for _, link := range externalLinks[:min(len(externalLinks), maxLinks)] {
		if tr.draft.DescribeMissing() == "" && tr.draft.HasReporterCommand || hasBuildCommand(attachedSettings) {
			break
		}
		post, err := "", ErrOffline
		if tr.FetchLink != nil {
			post, err = tr.FetchLink(ctx, link)
		}
		if err != nil {
			note := fmt.Sprintf("The link %s was not followed: %v.", english.TruncateText(string(link), 80), err)
			fetchNotes = append(fetchNotes, note)
			continue
		}
		posts = append(posts, post)
		tr.draft = issue.ExtractDraft(posts, files)
		tr.draft.Assumptions = append(tr.draft.Assumptions, fmt.Sprintf("Code was taken from %s.", link))
	}
	return attachedSettings, fetchNotes
}

// ErrOffline is the error for every download when --offline is set.
var ErrOffline = errors.New("rbisect is offline")

// annotateFailures rewrites the messages of wrong-IR failures in report, and returns notes on how the failures differ
// from the reported symptom.
func (tr *triager) annotateFailures(report *bisect.Report, c candidate) (notes []string) {
	for i := range report.Failures {
		f := &report.Failures[i]
		if f.Kind == plugins.KindOutput && c.settings.BadOutput != tr.baseRepro.Settings.BadOutput {
			f.Message = "opt prints the IR that the issue calls wrong"
			f.Summary = f.FormatSummary()
			notes = append(notes, "A good build is one that prints any other IR, which rbisect has not checked.")
		} else if f.Kind == plugins.KindCrash && tr.draft.Symptom == issue.Assertion && !tr.draft.IsReported(f.Message) {
			notes = append(notes, "The issue reports a failed assertion. Releases are built without assertions, "+
				"so this crash is assumed to be the same bug, and a release that does not crash may still have it.")
		}
	}
	return notes
}

func (tr *triager) newEmptyReport(status bisect.Status, notes []string) *bisect.Report {
	return &bisect.Report{Schema: 1, Status: status, Repro: tr.Name, Failures: []bisect.Failure{}, Notes: notes}
}

func (tr *triager) newSymptomMatcher() *symptomMatcher {
	return &symptomMatcher{
		draft: tr.draft, hasFailureCriteria: tr.hasFailureCriteria, hasAttachedBuild: tr.hasAttachedBuild,
	}
}

// hangTimeout is the default compile timeout if the symptom is a hang. Each release may use all of it, and they share
// one budget.
const hangTimeout = 30 * time.Second

// searchCandidate calls tr.Search with c.settings, and with matcher as the failure filter.
func (tr *triager) searchCandidate(
	ctx context.Context, c candidate, matcher *symptomMatcher, options bisect.Options,
) (*bisect.Report, error) {
	r := *tr.baseRepro
	r.Settings = c.settings
	if err := tr.Configure(&r.Settings); err != nil {
		return nil, err
	} else if tr.draft.Symptom == issue.Hang {
		r.Settings.Timeout = cmp.Or(r.Settings.Timeout, hangTimeout)
	}
	options.FailureFilter = matcher
	return tr.Search(ctx, &r, options)
}

// selectCandidate returns the first candidate that reproduces the reported symptom, with its baseline report. If none
// does, the report is NotReproduced, or Inconclusive with a note on the missing information.
func (tr *triager) selectCandidate(
	ctx context.Context,
) (selectedCandidate candidate, report *bisect.Report, err error) {
	options := tr.Options
	options.BaselineOnly, options.Progress = true, nil
	options.OnBundle = nil // only the final search has a bundle
	var buildErr, noCompilerErr error
	var inconclusiveReason string
	candidates := tr.listCandidates()
	for _, c := range candidates {
		matcher := tr.newSymptomMatcher()
		baseline, err := tr.searchCandidate(ctx, c, matcher, options)
		switch {
		case errors.Is(err, bisect.ErrNoCompiler):
			noCompilerErr = cmp.Or(noCompilerErr, err)
		case errors.Is(err, bisect.ErrUnbuildable):
			buildErr = cmp.Or(buildErr, err)
		case err != nil:
			return c, nil, err
		case baseline.Status != bisect.NotReproduced:
			return c, baseline, nil
		case report == nil || inconclusiveReason != "" && matcher.explainInconclusive(c) == "":
			selectedCandidate, report, inconclusiveReason = c, baseline, matcher.explainInconclusive(c)
		}
	}
	switch {
	case report != nil && inconclusiveReason == "":
		return selectedCandidate, report, nil
	case report != nil:
		return selectedCandidate, tr.newEmptyReport(bisect.Inconclusive, []string{inconclusiveReason}), nil
	case buildErr == nil:
		return selectedCandidate, nil, noCompilerErr
	}
	symptomNote := fmt.Sprintf("The issue reports %s, which no build showed.", cmp.Or(tr.draft.Symptom, "a failure"))
	notes := []string{symptomNote, english.FormatSentence(buildErr.Error())}
	notes = append(notes, english.FormatSentence(cmp.Or(hint.ExtractFromError(buildErr),
		"a compiler like the reporter's may be needed, or a file or a flag that the issue does not have")))
	return candidates[0], tr.newEmptyReport(bisect.Inconclusive, notes), nil
}
