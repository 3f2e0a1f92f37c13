package bisect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/compileraxis"
	"github.com/rbisect/rbisect/internal/experiment/prober"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/choice"
)

// listAxes returns the built-in axes, the repro's choices, and the plugins' axes whose names are not in use.
func (s *session) listAxes() ([]axes.Entry, error) {
	w, settings := s.workspace, s.workspace.Settings
	options := axes.Options{
		Archs: settings.Archs, Toolchains: settings.Toolchains, FixCommit: w.Fix.Commit, FixToolchain: w.Fix.Toolchain,
		IsLibraryRequested: settings.Library != "" || settings.Good != "" || settings.Bad != "" ||
			slices.Contains(settings.Axes, axes.Commit),
	}
	if source := w.Compilers; source != nil {
		options.Compiler, options.HasCompilerRange = compileraxis.Axis{}, source.Good != "" && source.Bad != ""
	}
	table := axes.NewTable(options)
	var addedAxes []plugins.Axis
	for _, declared := range settings.Choices {
		addedAxes = append(addedAxes, choice.Axis{Choice: declared})
	}
	for _, axis := range append(addedAxes, s.extensions.Axes...) {
		switch {
		case axis.Name() == axes.Compiler && options.Compiler != nil:
			return nil, hint.New("a choice or a plugin's axis has the name of the compiler axis",
				"rename it, or leave out --compiler-source")
		case slices.Contains(listAxisNames(table), axis.Name()):
			s.log.WarnAndNote(fmt.Sprintf("a plugin's axis %q is left out, since another has that name", axis.Name()))
		default:
			table = append(table, axes.Entry{Axis: axis})
		}
	}
	return table, nil
}

func listAxisNames(table []axes.Entry) (names []string) {
	for _, entry := range table {
		names = append(names, entry.Name())
	}
	return names
}

// selectAxes returns the axes that the settings name, or all of them if they name none. A fix must work at every point
// that the user has named, so the axes of those points are selected too.
func (s *session) selectAxes() ([]axes.Entry, error) {
	table, err := s.listAxes()
	if err != nil {
		return nil, err
	}
	names, requestedNames := listAxisNames(table), slices.Clone(s.workspace.Settings.Axes)
	if !slices.Contains(names, axes.Compiler) {
		if slices.Contains(requestedNames, axes.Compiler) && s.workspace.Settings.CompilerSource == "" {
			return nil, hint.New("the compiler axis needs the compiler's source",
				"give --compiler-source the path or URL of its git repository, such as a clone of llvm-project")
		}
		names = append(names, axes.Compiler)
	}
	for _, name := range requestedNames {
		switch {
		case slices.Contains(names, name):
		case len(s.extensions.Warnings) > 0:
			s.log.WarnAndNote(fmt.Sprintf("there is no axis %q, unless a plugin that could not be started has it", name))
		default:
			return nil, hint.New(fmt.Sprintf("there is no axis %q", name),
				hint.SuggestCorrection(name, names)+"the axes are "+strings.Join(names, ", "))
		}
	}
	for _, entry := range table {
		if len(requestedNames) > 0 && s.workspace.VerifiesFix() && entry.IsRequired {
			requestedNames = append(requestedNames, entry.Name())
		}
	}
	return axes.SelectEntries(table, requestedNames), nil
}

// AxisNames returns the keys of Axes in the order in which a report lists them.
func (f Failure) AxisNames() []string {
	return slices.SortedFunc(maps.Keys(f.Axes), axes.CompareNames)
}

// reportStart reports that the search of axis for c has started, and returns the function that reports its end.
func (s *session) reportStart(c *trial.Case, axis string) (reportEnd func(summary string)) {
	s.notify(Event{Kind: Began, Failure: c.Number, Axis: axis, Text: s.runner.ExpandPlaceholders(c.Problem.Message)})
	return func(summary string) { s.notify(Event{Kind: Ended, Failure: c.Number, Axis: axis, Text: summary}) }
}

// searchAxis runs the search of axis for the failure of c.
func (s *session) searchAxis(
	ctx context.Context, c *trial.Case, axis plugins.Axis,
) (_ plugins.Finding, isApplicable bool) {
	c = c.WithAxis(axis.Name())
	p := prober.New(ctx, c)
	defer p.Close()
	finding, err := axis.Search(ctx, p.DescribeFailure(), p)
	if errors.Is(err, plugins.ErrNotApplicable) {
		if slices.Contains(s.workspace.Settings.Axes, axis.Name()) {
			s.log.AddNote(fmt.Sprintf("The %s axis does not apply to failure %d.", axis.Name(), c.Number))
		}
		return finding, false
	}
	if err != nil {
		s.recordAxisError(ctx, &finding, axis.Name(), err)
	}
	finding.Confidence, finding.Values = c.EstimateConfidence(), s.collectValues(c, axis.Name(), finding.Points, false)
	return s.expandFinding(finding), true
}

// recordAxisError adds err to finding, so that it ends only the search of axis, and not the run.
func (s *session) recordAxisError(ctx context.Context, finding *plugins.Finding, axis string, err error) {
	if ctx.Err() != nil {
		finding.Stopped = true
	} else {
		finding.Notes = append(finding.Notes, "The search could not be finished: "+err.Error())
		if errorHint := hint.ExtractFromError(err); errorHint != "" {
			finding.Notes = append(finding.Notes, english.FormatSentence(errorHint))
		}
		s.log.Warn(fmt.Sprintf("the %s axis failed: %s", axis, s.runner.ExpandPlaceholders(err.Error())))
	}
	if finding.Status != plugins.Found {
		finding.Status, finding.Summary, finding.Condition = plugins.Inconclusive, "", ""
	}
}

// expandFinding replaces the placeholders in the texts of finding, and removes each Repeat that has no command.
func (s *session) expandFinding(finding plugins.Finding) plugins.Finding {
	expandPlaceholders := s.runner.ExpandPlaceholders
	finding.Summary, finding.Condition = expandPlaceholders(finding.Summary), expandPlaceholders(finding.Condition)
	for _, texts := range [][]string{finding.Culprits, finding.Notes, finding.Workarounds} {
		for i, text := range texts {
			texts[i] = expandPlaceholders(text)
		}
	}
	finding.Repeat = slices.DeleteFunc(finding.Repeat, func(repeat plugins.Repeat) bool { return repeat.Command == "" })
	for i, repeat := range finding.Repeat {
		finding.Repeat[i].Point = expandPlaceholders(repeat.Point)
	}
	return finding
}

// addCommitMetadata adds the author and the URL of each library commit that finding names.
func (s *session) addCommitMetadata(finding plugins.Finding) {
	library := s.workspace.Project.Library
	if finding.Commit == nil || library == nil {
		return
	}
	readMetadata := func(hash string) (author, url string) {
		if strings.Trim(hash, "0") == "" {
			return "", ""
		}
		commit, _ := library.ReadCommit(hash)
		return commit.Author, library.FindWebURL(hash)
	}
	if finding.Subject != "" {
		finding.Author, finding.URL = readMetadata(cmp.Or(finding.FirstBad, finding.FirstFixed))
	}
	for i := range finding.Branches {
		branch := &finding.Branches[i]
		branch.Author, branch.URL = readMetadata(branch.FirstFixed)
	}
}
