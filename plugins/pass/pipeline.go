package pass

import (
	"context"
	"fmt"
	"path"

	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// maxExtraTrials limits the builds inside a range of limits that cause a different failure.
const maxExtraTrials = 8

// A pipeline is the pass runs of one compiler process, at one level.
type pipeline struct {
	passSearch
	role    plugins.Role
	level   string // "" is the baseline level
	process plugins.Process
	// disabledProcesses lists the other processes whose passes must be disabled for the passes of process to change the
	// verdict.
	disabledProcesses []plugins.Process

	totalRuns int // the number of pass runs in process
	// startLimit is the lower bound of the search. It is 0 unless the verdict is not monotonic in the limit.
	startLimit int
	// withoutPasses is the verdict at limit 0, or "" if that limit was not built.
	withoutPasses plugins.Verdict
	// confirmingTrials holds the trials from source before and after the culprit pass run, once they have confirmed it.
	confirmingTrials []plugins.Trial
}

// initialVerdict returns the expected verdict with no pass run. finalVerdict returns the one with every pass run.
func (p *pipeline) initialVerdict() plugins.Verdict {
	if p.role == plugins.Required {
		return plugins.Bad
	}
	return plugins.Good
}

func (p *pipeline) finalVerdict() plugins.Verdict {
	if p.role == plugins.Required {
		return plugins.Good
	}
	return plugins.Bad
}

// makeLimitChange returns the change that compiles from source with the pass limit runCount.
func (p *pipeline) makeLimitChange(runCount int) plugins.Change {
	return p.makeShortcutChange("", runCount)
}

func (p *pipeline) makeShortcutChange(shortcut string, runCount int) plugins.Change {
	limit := &plugins.PassLimit{
		Process: p.process, Runs: runCount, DisabledProcesses: p.disabledProcesses, Shortcut: shortcut,
	}
	return plugins.Change{Level: p.level, Limit: limit, Hints: plugins.Hints{Urgent: true}}
}

func (p *pipeline) newSteps(shortcut string) *search.Steps[int] {
	return &search.Steps[int]{
		Prober: p.prober, Lookahead: p.failure.Lookahead,
		MakeChange: func(runCount int) (plugins.Change, error) { return p.makeShortcutChange(shortcut, runCount), nil },
	}
}

// bisectLimit bisects the limits up to totalRuns. It compiles shortcut, or the source if shortcut is "".
func (p *pipeline) bisectLimit(ctx context.Context, shortcut string, totalRuns int) (search.Gap, error) {
	steps := p.newSteps(shortcut)
	line := search.Line{
		Good: p.startLimit, Bad: totalRuns, Try: steps.Try, MaxExtraTrials: maxExtraTrials,
		ReportProgress: steps.ReportProgress,
	}
	if p.role == plugins.Required {
		line.Try = search.InvertVerdicts(line.Try)
	}
	if shortcut != "" {
		var err error
		if line.Weights, err = p.passes.ComputeWeights(ctx, p.makeShortcutChange(shortcut, plugins.NoLimit)); err != nil {
			return search.Gap{}, err
		}
	}
	return line.Search(ctx)
}

// findPassRun finds the pass run after which the verdict equals that of the full pipeline.
func (p *pipeline) findPassRun(ctx context.Context) (plugins.Finding, error) {
	for previousGap := (search.Gap{}); p.confirmingTrials == nil; {
		gap, err := p.bisectLimit(ctx, "", p.totalRuns)
		if err != nil || !gap.IsExact() {
			note := fmt.Sprintf("The pass run to blame is one of numbers %d to %d.", gap.Good+1, gap.Bad)
			if err == nil {
				note += " The limits between them make the build fail in another way."
			}
			return plugins.Finding{Status: plugins.Inconclusive, Notes: []string{note}}, err
		}
		if err := p.confirmPassRun(ctx, gap.Bad); err != nil {
			return plugins.Finding{}, err
		}
		if p.confirmingTrials == nil && (!p.failure.Flaky || gap == previousGap) {
			note := fmt.Sprintf("The search led to pass run %d, but a second build of both sides did not confirm "+
				"that. If the failure is flaky, add --flaky.", gap.Bad)
			return plugins.Finding{Status: plugins.Inconclusive, Notes: []string{note}}, nil
		}
		previousGap = gap
	}
	return p.buildFinding(ctx)
}

// confirmPassRun builds from source at the limits index-1 and index, and sets p.confirmed if the verdict changes.
func (p *pipeline) confirmPassRun(ctx context.Context, index int) error {
	boundaryTrials, err := plugins.TryAll(ctx, p.prober, p.makeLimitChange(index-1), p.makeLimitChange(index))
	if err != nil {
		return err
	}
	changesVerdict := boundaryTrials[0].Verdict == p.initialVerdict() && boundaryTrials[1].Verdict == p.finalVerdict()
	if changesVerdict && boundaryTrials[1].LastPass.Index == index {
		p.confirmingTrials = boundaryTrials
	}
	return nil
}

// tryShortcuts searches each of shortcuts in order, until a build from source confirms a result.
func (p *pipeline) tryShortcuts(ctx context.Context, shortcuts []string) error {
	for _, shortcut := range shortcuts {
		if err := p.tryShortcut(ctx, shortcut); err != nil || p.confirmingTrials != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) tryShortcut(ctx context.Context, shortcut string) error {
	unlimitedTrial, err := p.prober.Try(ctx, p.makeShortcutChange(shortcut, plugins.NoLimit))
	if err != nil || unlimitedTrial.Verdict != p.finalVerdict() {
		return err
	}
	withoutPasses, err := p.prober.Try(ctx, p.makeShortcutChange(shortcut, 0))
	if err != nil || withoutPasses.Verdict != p.initialVerdict() {
		return err
	}
	gap, err := p.bisectLimit(ctx, shortcut, unlimitedTrial.LastPass.Index)
	if err != nil || !gap.IsExact() {
		return err
	}
	index, err := p.passes.MapRunToSource(ctx, p.makeShortcutChange(shortcut, gap.Bad))
	if err != nil || index == 0 {
		return err
	}
	return p.confirmPassRun(ctx, index)
}

func (p *pipeline) buildFinding(ctx context.Context) (plugins.Finding, error) {
	pass := p.confirmingTrials[1].LastPass
	pass.Role, pass.Total = p.role, p.totalRuns
	if pass.IsDiagnosticOnly {
		return newDiagnosticPassFinding(pass), nil
	}
	finding := plugins.Finding{Status: plugins.Found, Pass: &pass}
	for i, side := range p.confirmingTrials {
		point := fmt.Sprint("limit ", pass.Index-1+i)
		repeat := plugins.Repeat{Point: point, Verdict: side.Verdict, Command: side.Command}
		finding.Repeat = append(finding.Repeat, repeat)
	}
	if p.startLimit > 0 {
		outcome := "fails in another way"
		if p.withoutPasses == p.finalVerdict() {
			outcome = fmt.Sprintf("is %s too", p.finalVerdict())
		}
		finding.Notes = append(finding.Notes, fmt.Sprintf(
			"With every pass skipped the build %s, but at limit %d it is %s.", outcome, p.startLimit, p.initialVerdict()))
	}
	if p.process.Linker {
		finding.Notes = append(finding.Notes, "The pass runs in the linker.")
	}
	for _, other := range p.disabledProcesses {
		explanation := " can do the same"
		if p.passes.Isolated {
			explanation = " come later"
		}
		finding.Notes = append(finding.Notes,
			"The passes of "+formatProcess(other)+explanation+", so they were switched off for this search.")
	}
	inspection, err := p.passes.Inspect(ctx, p.makeLimitChange(pass.Index), &pass)
	addEvidence(&finding, inspection)
	if finding.IsDiagnosticOnly {
		return newDiagnosticPassFinding(pass), err
	}
	finding.Summary = summarizePass(finding.Pass)
	return finding, err
}

func newDiagnosticPassFinding(pass plugins.Pass) plugins.Finding {
	return newNoneFinding(fmt.Sprintf(
		"%s prints it, in pass run %d, but changes no code. It only reports on the passes before it.",
		pass.Name, pass.Index))
}

func formatProcess(process plugins.Process) string {
	name := path.Base(process.File)
	if process.Linker {
		name = "the link of " + name
	}
	if process.Target != "host" {
		name += " for " + process.Target
	}
	return name
}
