package triage

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// A symptomMatcher compares the build results of one candidate with the reported symptom. It implements
// baseline.FailureFilter.
type symptomMatcher struct {
	draft issue.Draft
	// hasFailureCriteria is true if a setting such as --bad-asm defines the failure, so the issue's text need not.
	hasFailureCriteria bool
	// hasAttachedBuild is true if an attached rbisect.yaml defines the build, so the repro is not a partial snippet.
	hasAttachedBuild bool
	// passedToolchains lists the toolchains with which the build succeeded.
	passedToolchains []toolchain.Toolchain
	firstToolchain   string // the name of the first toolchain tried
}

// hasFailureCriteria reports whether s contains a setting that defines the failure.
func hasFailureCriteria(s repro.Settings) bool {
	return isAnySet(s.Run, s.Script, s.Metric, s.BadAsm, s.BadIR, s.BadOutput, s.GoodAsm, s.GoodIR, s.GoodOutput)
}

func hasBuildCommand(s repro.Settings) bool { return isAnySet(s.Build, s.Script) }

func isAnySet(values ...string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return value != "" })
}

// RecordPass implements baseline.FailureFilter.
func (m *symptomMatcher) RecordPass(t toolchain.Toolchain) {
	m.passedToolchains = append(m.passedToolchains, t)
	if m.firstToolchain == "" {
		m.firstToolchain = t.Name
	}
}

// Matches implements baseline.FailureFilter.
func (m *symptomMatcher) Matches(t toolchain.Toolchain, f verdict.Failure) bool {
	if m.firstToolchain == "" {
		m.firstToolchain = t.Name
	}
	d := m.draft
	switch f.Kind {
	case plugins.KindCrash:
		isPlausible := d.Symptom == issue.Crash || d.Symptom == issue.Assertion || d.Symptom == issue.Error
		return isPlausible && d.IsReportedCrash(f.Problem) && (d.Symptom != issue.Error || m.matchesError(t, f)) ||
			d.Symptom == issue.Unknown && !m.hasFailureCriteria && t.Name == m.firstToolchain
	case plugins.KindError:
		return d.IsReported(f.Problem.Message) ||
			(d.Symptom == issue.Error || d.Symptom == issue.Unknown && !m.hasFailureCriteria) && m.matchesError(t, f)
	case plugins.KindHang:
		return d.Symptom == issue.Hang ||
			f.Stage == probe.StageRun && (m.hasFailureCriteria || d.Symptom == issue.WrongResult)
	case plugins.KindRun:
		return m.hasFailureCriteria || d.Symptom == issue.WrongResult || d.Symptom == issue.Unknown
	default:
		return true // the other kinds occur only if a setting or the issue's IR pattern enables them
	}
}

// matchesError reports whether f matches a reported error. If the issue quotes no message, any error matches, unless it
// may indicate that t cannot parse the input or that the program is incomplete.
func (m *symptomMatcher) matchesError(t toolchain.Toolchain, f verdict.Failure) bool {
	if len(m.draft.Reported) > 0 {
		return m.draft.IsReported(f.Problem.Message)
	}
	if m.hasAttachedBuild && t.Name == m.firstToolchain {
		return true
	}
	isIR := slices.ContainsFunc(f.Processes, func(id probe.ProcessID) bool {
		return path.Ext(id.File) == ".ll" || path.Ext(id.File) == ".bc"
	})
	isIncomplete := incompleteSnippetError.MatchString(f.Problem.Message)
	return f.Stage == probe.StageBackEnd && (!isIR || f.Kind == plugins.KindCrash || f.Problem.AtInlineAsm) ||
		f.Stage == probe.StageFrontEnd && !isIR && !isIncomplete && t.Name == m.firstToolchain &&
			m.draft.Symptom == issue.Error
}

// incompleteSnippetError matches the errors of a snippet that was extracted from a larger program.
var incompleteSnippetError = regexp.MustCompile(`undeclared|unknown type name|no template named|not found|expected `)

// explainInconclusive returns the reason why the successful builds of c do not exclude the reported symptom, or "".
func (m *symptomMatcher) explainInconclusive(c candidate) string {
	d, names := m.draft, m.listPassedNames()
	prefix := "The build succeeds with " + english.JoinAnd(names)
	switch {
	case m.hasFailureCriteria:
		return ""
	case d.Symptom == issue.Assertion:
		return prefix + ", but the issue reports a failed assertion, and releases are built without assertions. " +
			"A build of the compiler with assertions is needed."
	case d.Symptom == issue.WrongIR && c.settings.BadOutput == "":
		return "The issue reports wrong IR, but does not show both opt's command and the IR that it prints. " +
			"Name a line of the wrong IR with --bad-ir."
	case d.Symptom == issue.WrongIR:
		return "The IR that the issue calls wrong is not what " + english.JoinOr(names) + " prints. " +
			"A release may print different IR for the same bug: specify a line of it with --bad-ir."
	case d.Symptom == issue.MetricRegression:
		return "The issue is about a metric, such as spills or time. Specify it with --metric."
	case d.Symptom == issue.Unknown:
		return prefix + ", but rbisect could not identify the symptom in the issue. " +
			"Paste the failing command's output, or describe the failure with --run, --bad-asm, --bad-ir or --metric."
	case d.Symptom == issue.WrongResult && c.settings.Run == "":
		return "The issue reports a wrong result, but has no program that could be run. Add one with a main."
	case !d.HasReporterCommand || !c.isPrimary:
		return prefix + ", but the command was inferred. The reporter's own command is needed."
	case d.IsUnreleased:
		return prefix + ", but the issue is about a development build of the compiler, whose bug may be in no release."
	case !m.hasPassedReportedRelease(c):
		return prefix + ", but the release that the issue names is not installed."
	case d.Symptom == issue.Crash && d.NeedsVerifier() && !strings.Contains(c.settings.Build, "opt"):
		return prefix + ", but only a build of the compiler with assertions runs the verifier that the issue quotes."
	}
	return ""
}

func (m *symptomMatcher) listPassedNames() (names []string) {
	slices.SortFunc(m.passedToolchains, toolchain.Compare)
	for _, t := range m.passedToolchains {
		names = append(names, t.Name)
	}
	return slices.Compact(names)
}

// hasPassedReportedRelease reports whether the build succeeded with c.release, or c.release is empty.
func (m *symptomMatcher) hasPassedReportedRelease(c candidate) bool {
	if c.release == "" {
		return true
	}
	return slices.ContainsFunc(m.passedToolchains, func(t toolchain.Toolchain) bool {
		return strings.HasPrefix(fmt.Sprintf("%s-%s.", t.Family, t.Version), c.release+".")
	})
}
