package trial

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/sampling"
	"github.com/rbisect/rbisect/plugins"
)

// A history holds the state that all trials of one failure share. It is safe for concurrent use.
type history struct {
	flakyClassifier sampling.FlakyClassifier
	reproducer      atomic.Pointer[probe.Probe]

	mu sync.Mutex
	// repeatedResults maps the identity of a repeated probe to its bad result if it had one, or else to its last result.
	repeatedResults map[string]Result
	loggedBuilds    map[loggedBuild]bool
	messageVariants map[string]bool
	followOnErrors  []verdict.Failure
	// isIndependent is the set of the indexes of the followOnErrors whose verdict has differed from the first error's.
	isIndependent map[int]bool
}

type loggedBuild struct{ axis, buildID string }

func newHistory(followOnErrors []verdict.Failure) *history {
	return &history{
		repeatedResults: map[string]Result{}, loggedBuilds: map[loggedBuild]bool{}, messageVariants: map[string]bool{},
		followOnErrors: followOnErrors, isIndependent: map[int]bool{},
	}
}

func (h *history) storeResult(identity string, result Result) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.repeatedResults[identity].Verdict != plugins.Bad {
		h.repeatedResults[identity] = result
	}
}

func (h *history) loadResult(identity string) Result {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.repeatedResults[identity]
}

// addLoggedBuild records that axis logs the build with buildID, and reports whether that is the first time.
func (h *history) addLoggedBuild(axis, buildID string) (isNew bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := loggedBuild{axis, buildID}
	isNew = !h.loggedBuilds[key]
	h.loggedBuilds[key] = true
	return isNew
}

func (h *history) addMessageVariant(message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.messageVariants[message] = true
}

func (h *history) listMessageVariants() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.messageVariants))
}

func (h *history) listFollowOnErrors() []verdict.Failure {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.followOnErrors
}

func (h *history) markIndependent(index int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.isIndependent[index] = true
}

// extractIndependentErrors removes the follow-on errors that are marked as independent, and returns them.
func (h *history) extractIndependentErrors() (independentErrors verdict.Group) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var remainingErrors []verdict.Failure
	for i, followOn := range h.followOnErrors {
		if h.isIndependent[i] {
			independentErrors = append(independentErrors, followOn)
		} else {
			remainingErrors = append(remainingErrors, followOn)
		}
	}
	h.followOnErrors, h.isIndependent = remainingErrors, map[int]bool{}
	return independentErrors
}
