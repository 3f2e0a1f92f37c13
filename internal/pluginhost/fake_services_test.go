package pluginhost

import (
	"context"
	"runtime"
	"strings"

	"github.com/rbisect/rbisect/internal/base/sealed"
	"github.com/rbisect/rbisect/plugins"
)

// fakeServices implements every interface that rbisect serves, through one function.
type fakeServices struct {
	sealed.Implementation
	// handleCall receives a method's name, its arguments except the context, and pointers to its results except the error.
	handleCall func(method string, arguments []any, results ...any) error
}

// dispatchCall calls handle with the name of the calling method.
func (s fakeServices) dispatchCall(arguments []any, results ...any) error {
	caller, _, _, _ := runtime.Caller(1)
	_, method, _ := strings.CutLast(runtime.FuncForPC(caller).Name(), ".")
	return s.handleCall(method, arguments, results...)
}

// makeFailure returns a failure with every field set, whose services are s.
func (s fakeServices) makeFailure() plugins.Failure {
	failure := makeExample[plugins.Failure]()
	failure.Library.History, failure.Releases.ReleaseSource, failure.Passes.PassInspector = s, s, s
	return failure
}

func (s fakeServices) Try(_ context.Context, change plugins.Change) (trial plugins.Trial, err error) {
	err = s.dispatchCall([]any{change}, &trial)
	return trial, err
}

func (s fakeServices) Describe(commit string) (revision plugins.Revision, err error) {
	err = s.dispatchCall([]any{commit}, &revision)
	return revision, err
}

func (s fakeServices) Parents(commit string) (parents []string, err error) {
	err = s.dispatchCall([]any{commit}, &parents)
	return parents, err
}

func (s fakeServices) Path(base, tip string) (commits []string, err error) {
	err = s.dispatchCall([]any{base, tip}, &commits)
	return commits, err
}

func (s fakeServices) MergeBase(a, b string) (commit string, err error) {
	err = s.dispatchCall([]any{a, b}, &commit)
	return commit, err
}

func (s fakeServices) Between(base, tip string) (commits []string, err error) {
	err = s.dispatchCall([]any{base, tip}, &commits)
	return commits, err
}

func (s fakeServices) FindTouches(base, tip string, files, texts []string) (touches []plugins.Touch, err error) {
	err = s.dispatchCall([]any{base, tip, files, texts}, &touches)
	return touches, err
}

func (s fakeServices) Blame(base, tip, file string, line int) (commit string, err error) {
	err = s.dispatchCall([]any{base, tip, file, line}, &commit)
	return commit, err
}

func (s fakeServices) Diff(from, to string) (edits []plugins.Edit, err error) {
	err = s.dispatchCall([]any{from, to}, &edits)
	return edits, err
}

func (s fakeServices) Split(edit plugins.Edit) (edits []plugins.Edit, err error) {
	err = s.dispatchCall([]any{edit}, &edits)
	return edits, err
}

func (s fakeServices) Show(edit plugins.Edit) (hunks []plugins.Hunk, err error) {
	err = s.dispatchCall([]any{edit}, &hunks)
	return hunks, err
}

func (s fakeServices) ListChangedLines(edits []plugins.Edit) (removedLines, addedLines []string, err error) {
	err = s.dispatchCall([]any{edits}, &removedLines, &addedLines)
	return removedLines, addedLines, err
}

func (s fakeServices) Apply(commit string, edits []plugins.Edit) (childCommit string, err error) {
	err = s.dispatchCall([]any{commit, edits}, &childCommit)
	return childCommit, err
}

func (s fakeServices) Revert(commit string, edits []plugins.Edit) (childCommit string, err error) {
	err = s.dispatchCall([]any{commit, edits}, &childCommit)
	return childCommit, err
}

func (s fakeServices) FindSubmodule(commit, file string) (path, innerPath string, err error) {
	err = s.dispatchCall([]any{commit, file}, &path, &innerPath)
	return path, innerPath, err
}

func (s fakeServices) UpdateSubmodule(commit, path, innerPath string) (childCommit string, err error) {
	err = s.dispatchCall([]any{commit, path, innerPath}, &childCommit)
	return childCommit, err
}

func (s fakeServices) Fetch(_ context.Context, name string) (unavailableReason string, err error) {
	err = s.dispatchCall([]any{name}, &unavailableReason)
	return unavailableReason, err
}

func (s fakeServices) ListChanges(from, to string) (ranges []plugins.CommitRange, err error) {
	err = s.dispatchCall([]any{from, to}, &ranges)
	return ranges, err
}

func (s fakeServices) ListProcesses(_ context.Context, level string) (processes []plugins.Process, err error) {
	err = s.dispatchCall([]any{level}, &processes)
	return processes, err
}

func (s fakeServices) ListOptions(_ context.Context, level string) (options []string, err error) {
	err = s.dispatchCall([]any{level}, &options)
	return options, err
}

func (s fakeServices) ListSwitches(context.Context) (switches []plugins.Switch, err error) {
	err = s.dispatchCall(nil, &switches)
	return switches, err
}

func (s fakeServices) MeasurePassTimes(context.Context) (passTimes []plugins.PassTime, err error) {
	err = s.dispatchCall(nil, &passTimes)
	return passTimes, err
}

func (s fakeServices) PrepareShortcuts(_ context.Context, change plugins.Change) (names []string, err error) {
	err = s.dispatchCall([]any{change}, &names)
	return names, err
}

func (s fakeServices) MapRunToSource(_ context.Context, change plugins.Change) (run int, err error) {
	err = s.dispatchCall([]any{change}, &run)
	return run, err
}

func (s fakeServices) ComputeWeights(_ context.Context, change plugins.Change) (weights []float64, err error) {
	err = s.dispatchCall([]any{change}, &weights)
	return weights, err
}

func (s fakeServices) Inspect(
	_ context.Context, change plugins.Change, pass *plugins.Pass,
) (finding plugins.Finding, err error) {
	err = s.dispatchCall([]any{change, pass}, &finding)
	return finding, err
}

func (s fakeServices) FindOrigin(_ context.Context, change plugins.Change) (finding plugins.Finding, err error) {
	err = s.dispatchCall([]any{change}, &finding)
	return finding, err
}

func (s fakeServices) Sanitize(context.Context) (report string, err error) {
	err = s.dispatchCall([]any{}, &report)
	return report, err
}
