package bisect

import (
	"sync"

	"github.com/rbisect/rbisect/plugins"
)

// An Event reports a run's progress. Its kind determines which other fields are set. Later releases may add kinds.
type Event struct {
	Kind EventKind
	// Failure is the 1-based index of the failure in the report.
	Failure     int
	Axis, Point string
	Verdict     plugins.Verdict
	Text        string

	Left                   int
	Running, Built, Cached int
}

// An EventKind is the type of an event.
type EventKind string

// The values of EventKind.
const (
	Began       EventKind = "began"       // the search of Axis for Failure has started; its message is Text
	Tried       EventKind = "tried"       // Verdict is the result of the trial at Point
	Narrowed    EventKind = "narrowed"    // Left is the number of points that remain in the search
	Shrunk      EventKind = "shrunk"      // Left is the line count of a reduction
	Ended       EventKind = "ended"       // the search has ended; Text is its summary, if any
	Counted     EventKind = "counted"     // Running, Built and Cached hold the current build counts
	Downloading EventKind = "downloading" // Text is a download's progress
	Building    EventKind = "building"    // Text is a compiler build's progress
	Warned      EventKind = "warned"      // Text is an error that does not stop the run
)

// An eventReporter implements runlog.Progress with events.
type eventReporter func(Event)

// serializeEvents returns a reporter whose calls of notify never overlap. notify may be nil.
func serializeEvents(notify func(Event)) eventReporter {
	var mu sync.Mutex
	return func(event Event) {
		mu.Lock()
		defer mu.Unlock()
		if notify != nil {
			notify(event)
		}
	}
}

func (notify eventReporter) ReportVerdict(failure int, axis, point string, verdict plugins.Verdict) {
	notify(Event{Kind: Tried, Failure: failure, Axis: axis, Point: point, Verdict: verdict})
}

func (notify eventReporter) ReportRemaining(failure int, axis string, remainingCount int) {
	notify(Event{Kind: Narrowed, Failure: failure, Axis: axis, Left: remainingCount})
}

func (notify eventReporter) ReportCounts(runningCount, builtCount, cachedCount int) {
	notify(Event{Kind: Counted, Running: runningCount, Built: builtCount, Cached: cachedCount})
}

func (notify eventReporter) Warn(message string) { notify(Event{Kind: Warned, Text: message}) }

func (notify eventReporter) ReportCompilerBuild(message string) {
	notify(Event{Kind: Building, Text: message})
}
