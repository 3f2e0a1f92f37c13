// Package flags implements the axis of compiler flags other than optimization levels and targets.
package flags

import (
	"context"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// maxSets limits the search for further flag sets that are each sufficient to cause the failure.
const maxSets = 8

// Axis finds the minimal sets of flags that reproduce a failure.
type Axis struct{}

// Name implements plugins.Axis.
func (Axis) Name() string { return "flags" }

// A flagSearch searches the build's flags for one failure.
type flagSearch struct {
	allFlags []string
	prober   plugins.Prober
	finding  plugins.Finding
}

// Search implements plugins.Axis.
func (Axis) Search(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	if len(failure.Flags)+len(failure.UsualFlags) == 0 {
		return plugins.Finding{}, plugins.ErrNotApplicable
	}
	s := &flagSearch{allFlags: failure.Flags, prober: prober}
	s.finding = plugins.Finding{Status: plugins.None, Culprits: []string{}}
	if err := s.findCulprits(ctx); err != nil {
		return plugins.Finding{}, err
	}
	err := s.tryAdding(ctx, failure.UsualFlags)
	return s.finding, err
}

func (s *flagSearch) tryWithout(ctx context.Context, droppedFlags ...string) (plugins.Trial, error) {
	// Keep the command's flag order, so that equal sets produce equal trials.
	return s.prober.Try(ctx, plugins.Change{DropFlags: intersectFlags(s.allFlags, droppedFlags)})
}

func (s *flagSearch) tryOnly(ctx context.Context, keptFlags []string) (plugins.Trial, error) {
	return s.tryWithout(ctx, excludeFlags(s.allFlags, keptFlags...)...)
}

// findCulprits finds a minimal set of flags. While the full command still fails without one of its flags, it searches
// for another set.
func (s *flagSearch) findCulprits(ctx context.Context) error {
	var sets [][]string
	var droppedFlags []string  // the full command still fails with all of these flags removed
	var requiredFlags []string // the full command is good with any one of these flags removed
	for len(sets) < maxSets {
		set, err := s.findMinimalSet(ctx, droppedFlags)
		if err != nil {
			return err
		} else if len(set) == 0 {
			break
		}
		sets = append(sets, set)
		redundantFlag, err := s.findRedundantFlag(ctx, set, droppedFlags, &requiredFlags)
		if err != nil {
			return err
		} else if redundantFlag == "" {
			break
		}
		droppedFlags = append(droppedFlags, redundantFlag)
	}
	if len(sets) == 0 {
		return nil
	}
	return s.recordCulprits(ctx, sets, droppedFlags, requiredFlags)
}

// findMinimalSet returns the culprits among the flags that are not in droppedFlags.
func (s *flagSearch) findMinimalSet(ctx context.Context, droppedFlags []string) (culprits []string, err error) {
	reproducesFailure := func(ctx context.Context, keptFlags []string) (bool, error) {
		trial, err := s.tryOnly(ctx, keptFlags)
		return trial.Verdict == plugins.Bad, err
	}
	keptFlags, err := search.Smallest(ctx, excludeFlags(s.allFlags, droppedFlags...), reproducesFailure)
	if err != nil {
		return nil, err
	}
	var repeats []plugins.Repeat
	for _, flag := range keptFlags {
		trial, err := s.tryOnly(ctx, excludeFlags(keptFlags, flag))
		if err == nil && trial.Verdict != plugins.Good {
			// A flag that the failure does not require may still be required for the build to pass.
			trial, err = s.tryWithout(ctx, append(slices.Clone(droppedFlags), flag)...)
		}
		if err != nil {
			return nil, err
		}
		// A flag such as an include path or a language standard is required to build at all, and is not a culprit.
		if trial.Verdict == plugins.Good {
			culprits = append(culprits, flag)
			repeat := plugins.Repeat{Point: "without " + flag, Verdict: plugins.Good, Command: trial.Command}
			repeats = append(repeats, repeat)
		}
	}
	if len(culprits) == 0 {
		return nil, nil
	}
	minimalTrial, err := s.tryOnly(ctx, keptFlags)
	minimalRepeat := plugins.Repeat{Point: "with the fewest flags", Verdict: plugins.Bad, Command: minimalTrial.Command}
	s.finding.Repeat = slices.Concat(s.finding.Repeat, []plugins.Repeat{minimalRepeat}, repeats)
	return culprits, err
}

// findRedundantFlag returns the first flag of set without which the full command still fails, or "". If droppedFlags is
// empty, it appends to requiredFlags each flag without which the full command is good.
func (s *flagSearch) findRedundantFlag(
	ctx context.Context, set, droppedFlags []string, requiredFlags *[]string,
) (redundantFlag string, err error) {
	for _, flag := range set {
		trial, err := s.tryWithout(ctx, append(slices.Clone(droppedFlags), flag)...)
		switch {
		case err != nil:
			return "", err
		case trial.Verdict == plugins.Bad && redundantFlag == "":
			redundantFlag = flag
		case trial.Verdict == plugins.Good && len(droppedFlags) == 0:
			*requiredFlags = append(*requiredFlags, flag)
		}
	}
	return redundantFlag, nil
}

func (s *flagSearch) recordCulprits(ctx context.Context, sets [][]string, droppedFlags, requiredFlags []string) error {
	f := &s.finding
	f.Status, f.Culprits = plugins.Found, intersectFlags(s.allFlags, slices.Concat(sets...))
	if len(requiredFlags) == len(f.Culprits) {
		f.Summary = "needs " + english.JoinAnd(requiredFlags)
	} else {
		var alternatives []string
		for _, set := range sets {
			alternatives = append(alternatives, english.JoinAnd(set))
		}
		f.SufficientFlagSets, f.Summary = sets, "is brought about by "+strings.Join(alternatives, ", or by ")
		if len(requiredFlags) > 0 { // every set contains requiredFlags, so the first set is a complete result
			f.Culprits = sets[0]
		}
	}

	var removableFlags []string
	for _, flag := range requiredFlags {
		trial, err := s.tryWithout(ctx, flag)
		if err != nil {
			return err
		} else if trial.Works() {
			removableFlags = append(removableFlags, flag)
		}
	}
	if len(removableFlags) > 0 {
		f.Workarounds = []string{"leave out " + english.JoinOr(removableFlags)}
		return nil
	}
	// A workaround must remove one flag of each set.
	for _, flag := range sets[len(sets)-1] {
		combinedFlags := append(slices.Clone(droppedFlags), flag)
		if trial, err := s.tryWithout(ctx, combinedFlags...); err != nil {
			return err
		} else if trial.Works() {
			f.Workarounds = []string{"leave out " + english.JoinAnd(combinedFlags)}
			break
		}
	}
	return nil
}

// tryAdding reports flags, whose absence commonly causes the error, as a workaround if the full build passes with them.
// Running only the failing job is insufficient: with -fgpu-rdc, the compiler defers the error to the linker.
func (s *flagSearch) tryAdding(ctx context.Context, flags []string) error {
	if len(excludeFlags(flags, s.allFlags...)) == 0 {
		return nil
	}
	trial, err := s.prober.Try(ctx, plugins.Change{AddFlags: flags, Hints: plugins.Hints{Extent: plugins.Proof}})
	if trial.Works() {
		f, addedFlags := &s.finding, strings.Join(flags, " ")
		f.Workarounds = append(f.Workarounds, "add "+addedFlags)
		repeat := plugins.Repeat{Point: "with " + addedFlags, Verdict: plugins.Good, Command: trial.Command}
		f.Repeat = append(f.Repeat, repeat)
	}
	return err
}

// intersectFlags returns the elements of flags that are in selectedFlags, in the order of flags.
func intersectFlags(flags, selectedFlags []string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return !slices.Contains(selectedFlags, flag) })
}

func excludeFlags(flags []string, excludedFlags ...string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return slices.Contains(excludedFlags, flag) })
}
