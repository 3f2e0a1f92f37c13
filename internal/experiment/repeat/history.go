package repeat

import (
	"sync"
	"time"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/plugins"
)

// A Symptom describes how to detect a failure in a command's output.
type Symptom struct {
	Failure int // the 1-based failure number
	Kind    plugins.Kind
	// Message is the text of an error, or of a crash without a signal.
	Message string
	// Pattern is the user's regular expression. If Missing is true, the failure is that it does not match.
	Pattern string
	Missing bool
	// ExpectedDigest is the hash of the program's expected output, or "" if only its exit status is compared.
	// TrialDigest is the hash of this trial's output, if a good trial's output may differ from the expected one.
	ExpectedDigest, TrialDigest string
	// Timeout is the duration after which a build is classified as a hang.
	Timeout time.Duration
	// Metric is set if the failure is a measurement. Pattern then captures the printed number.
	Metric metric.Metric
}

// A History maps each printed command of a run to its trial, so that the command can be regenerated for a bundle. The
// zero value is empty.
type History struct {
	mu       sync.Mutex
	commands map[historyKey]historyEntry
	repros   map[string]reproState
}

type historyKey struct {
	command string
	failure int
}

// A historyEntry is either a trial or a pipeline on a saved file.
type historyEntry struct {
	trial    Trial
	file     string
	pipeline Pipeline
}

func (h *History) add(command string, p historyEntry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.commands == nil {
		h.commands = map[historyKey]historyEntry{}
	}
	h.commands[historyKey{command, p.trial.Symptom.Failure}] = p
}

func (h *History) findEntry(command string, failure int) (historyEntry, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, ok := h.commands[historyKey{command, failure}]
	return p, ok
}

// getRepro returns the state of the repro version with this digest. It calls computeState once per digest.
func (h *History) getRepro(digest string, computeState func() reproState) reproState {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.repros == nil {
		h.repros = map[string]reproState{}
	}
	if _, ok := h.repros[digest]; !ok {
		h.repros[digest] = computeState()
	}
	return h.repros[digest]
}

// A Pipeline returns a shell command that runs the baseline's tools on file, which is already quoted. formatArg quotes
// an argument, or with isProgram the path of a tool.
type Pipeline func(file string, formatArg func(text string, isProgram bool) string) string

// FormatPipeline returns the command that runs pipeline on a saved file. verdict is "" if the pipeline cannot reproduce
// the failure.
func (pr Printer) FormatPipeline(file string, symptom Symptom, verdict plugins.Verdict, pipeline Pipeline) string {
	command := pipeline(shell.QuoteToken(file),
		func(text string, _ bool) string { return shell.QuoteToken(pr.ExpandPlaceholders(text)) })
	pr.History.add(command, historyEntry{trial: Trial{Symptom: symptom, Verdict: verdict}, file: file, pipeline: pipeline})
	return command
}
