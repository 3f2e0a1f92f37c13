// Package runlog collects the notes, warnings, trials and progress events of a run.
package runlog

import (
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// Progress receives the events of a run. Its methods may be called concurrently.
type Progress interface {
	// ReportVerdict reports the verdict of a point.
	ReportVerdict(failure int, axis, point string, verdict plugins.Verdict)
	// ReportRemaining reports the number of points that remain in a search.
	ReportRemaining(failure int, axis string, remainingCount int)
	// ReportCounts reports the numbers of running, completed and cached builds.
	ReportCounts(runningCount, builtCount, cachedCount int)
	// ReportCompilerBuild reports the progress of a compiler build.
	ReportCompilerBuild(message string)
	// Warn reports an error that does not stop the run.
	Warn(message string)
}

// NoProgress is a Progress that discards all events.
type NoProgress struct{}

// ReportVerdict implements Progress.
func (NoProgress) ReportVerdict(int, string, string, plugins.Verdict) {}

// ReportRemaining implements Progress.
func (NoProgress) ReportRemaining(int, string, int) {}

// ReportCounts implements Progress.
func (NoProgress) ReportCounts(int, int, int) {}

// ReportCompilerBuild implements Progress.
func (NoProgress) ReportCompilerBuild(string) {}

// Warn implements Progress.
func (NoProgress) Warn(string) {}

// A Log collects the notes and trials for the report, and forwards progress events. It is safe for concurrent use.
type Log struct {
	Progress

	mu           sync.Mutex
	notes        []string
	trials       []Entry
	trialIndexes map[trialKey]int
}

// New returns an empty log.
func New(progress Progress) *Log {
	return &Log{Progress: progress, trialIndexes: map[trialKey]int{}}
}

// An Entry is one build, classified for one failure.
type Entry struct {
	Failure int // the 1-based failure number
	Axis    string
	Label
	Verdict plugins.Verdict
	Reason  string
	Probe   probe.Probe
	Outcome *probe.Outcome
	// Measurement is set if the failure is a metric.
	Measurement verdict.Measurement
}

// A Label identifies a trial's position on its axis.
type Label struct {
	// Name is the text to display. A trial with an empty Name is not logged.
	Name string
	// Key is the name of the corresponding entry in the finding's points.
	Key     string
	WithFix bool
	// Commit is set if the only change is a commit of the library's history.
	Commit string
	// Limit is set if the change is a pass limit in the searched pipeline.
	Limit *plugins.PassLimit
}

type trialKey struct {
	failure                   int
	axis, name, probeIdentity string
}

// AddTrial adds t to the report. It replaces an earlier trial that has the same failure, axis, name and probe.
func (l *Log) AddTrial(t Entry) {
	if t.Name == "" {
		return
	}
	l.ReportVerdict(t.Failure, t.Axis, t.Name, t.Verdict)
	if t.Outcome == nil {
		return
	}
	key := trialKey{t.Failure, t.Axis, t.Name, t.Probe.Identity()}
	l.mu.Lock()
	defer l.mu.Unlock()
	if index, exists := l.trialIndexes[key]; exists {
		l.trials[index] = t
	} else {
		l.trialIndexes[key], l.trials = len(l.trials), append(l.trials, t)
	}
}

// Trials returns the logged trials.
func (l *Log) Trials() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.trials)
}

// AddNote adds note to the report, unless it is a duplicate.
func (l *Log) AddNote(note string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.notes, note) {
		l.notes = append(l.notes, note)
	}
}

// WarnAndNote reports message as a warning now, and adds it to the report's notes.
func (l *Log) WarnAndNote(message string) {
	l.Warn(message)
	l.AddNote(english.FormatSentence(message))
}

// Notes returns the logged notes.
func (l *Log) Notes() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.notes)
}
