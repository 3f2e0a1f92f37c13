package sametext

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rbisect/rbisect/plugins"
)

const levels = "01234"

// A scenario has one character per level in texts, the preprocessed source or "-" for none, and in verdicts.
type scenario struct {
	texts, verdicts string

	mu          sync.Mutex
	builtLevels []byte
}

func (s *scenario) Try(_ context.Context, change plugins.Change) (plugins.Trial, error) {
	index := strings.Index(levels, change.Level)
	if change.Hints.Extent == plugins.Preprocess {
		return plugins.Trial{Build: strings.Trim(s.texts[index:index+1], "-")}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.builtLevels = append(s.builtLevels, levels[index])
	verdicts := map[byte]plugins.Verdict{'g': plugins.Good, 'b': plugins.Bad, 'o': plugins.Other}
	return plugins.Trial{Verdict: verdicts[s.verdicts[index]]}, nil
}

func TestSweep(t *testing.T) {
	frontEnd := plugins.Failure{Stage: plugins.StageFrontEnd, Level: "0"}
	backEnd := plugins.Failure{Stage: plugins.StageBackEnd, Level: "0"}
	noShortcuts := plugins.Failure{Stage: plugins.StageFrontEnd, NoShortcuts: true}
	for name, test := range map[string]struct {
		failure                      plugins.Failure
		texts, verdicts, builtLevels string
	}{
		"one text":                        {frontEnd, "aaaaa", "bbbbb", "01"},
		"three texts":                     {frontEnd, "abbbc", "bbbbb", "014"},
		"equal texts, different verdicts": {frontEnd, "aaaaa", "bgbgb", levels},
		"another text is good":            {frontEnd, "abbbc", "bbbbg", levels},
		"an untestable representative":    {frontEnd, "abbbb", "bobgb", levels},
		"an untestable single level":      {frontEnd, "abbbc", "bbbbo", "014"},
		"no preprocessed text":            {frontEnd, "-----", "bbbbb", levels},
		"a back-end error":                {backEnd, "aaaaa", "bbggg", levels},
		"shortcuts are disabled":          {noShortcuts, "aaaaa", "bbbbb", levels},
	} {
		var options []plugins.Option
		for level := range strings.SplitSeq(levels, "") {
			options = append(options, plugins.Option{Name: level, Change: plugins.Change{Level: level}})
		}
		s := &scenario{texts: test.texts, verdicts: test.verdicts}
		finding, err := Sweep(t.Context(), test.failure, s, "at", options)
		var verdicts []byte
		for _, point := range finding.Points {
			verdicts = append(verdicts, point.Verdict[0])
		}
		slices.Sort(s.builtLevels)
		builtLevels := string(slices.Compact(s.builtLevels))
		hasNote := strings.Contains(strings.Join(finding.Notes, " "), "so only 1 was built")
		if err != nil || string(verdicts) != test.verdicts || builtLevels != test.builtLevels ||
			hasNote != (builtLevels != levels) {
			t.Errorf("%s: got %s from building %s, with %q, %v", name, verdicts, builtLevels, finding.Notes, err)
		}
	}
}
