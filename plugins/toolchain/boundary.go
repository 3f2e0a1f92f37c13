package toolchain

import (
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// analyzeBoundaries adds details about finding.FirstBad and finding.FirstFixed, the ends of the bad range in family.
func analyzeBoundaries(
	ctx context.Context, failure plugins.Failure, prober plugins.Prober, family plugins.Points, finding *plugins.Finding,
) (err error) {
	if index := findPointIndex(family, finding.FirstBad); index > 0 {
		good := getLast(family[:index].FilterNames(plugins.Good))
		finding.FirstBadCandidates = listReleasesBetween(failure.Releases, good, finding.FirstBad)
		if finding.CommitRanges, err = failure.Releases.ListChanges(good, finding.FirstBad); err != nil {
			return err
		}
		newIn := boundary{good, finding.FirstBad, finding.FirstBad}
		if err := checkDefaultStandard(ctx, failure, prober, newIn, finding); err != nil {
			return err
		}
	}
	if index := findPointIndex(family, finding.FirstFixed); index > 0 {
		bad := getLast(family[:index].FilterNames(plugins.Bad))
		finding.FirstFixedCandidates = listReleasesBetween(failure.Releases, bad, finding.FirstFixed)
		return checkDefaultStandard(ctx, failure, prober, boundary{finding.FirstFixed, bad, finding.FirstFixed}, finding)
	}
	return nil
}

func getLast(names []string) string { return names[len(names)-1] }

// listReleasesBetween lists the releases after from, up to and including to. Those in between are untestable or
// untried.
func listReleasesBetween(releases *plugins.Releases, from, to string) []string {
	var names []string
	for _, release := range releases.All {
		names = append(names, release.Name)
	}
	return names[slices.Index(names, from)+1 : slices.Index(names, to)+1]
}

// A boundary is two releases with no testable release between them. later is the newer of the two.
type boundary struct{ good, bad, later string }

// checkDefaultStandard records whether b.good and b.bad differ only in their default language standard. They do if they
// have the same verdict for each explicit standard, and that verdict depends on the standard.
func checkDefaultStandard(
	ctx context.Context, failure plugins.Failure, prober plugins.Prober, b boundary, finding *plugins.Finding,
) error {
	if failure.Kind == plugins.KindHang || failure.Metric != nil || len(failure.Standards) == 0 {
		return nil
	}
	sweepStandards := func(toolchain string) ([]plugins.Trial, error) {
		var changes []plugins.Change
		for _, standard := range failure.Standards {
			changes = append(changes, plugins.Change{Toolchain: toolchain, AddFlags: []string{standard}})
		}
		return plugins.TryAll(ctx, prober, changes...)
	}
	isBad := func(trial plugins.Trial) bool { return trial.Verdict == plugins.Bad }
	withGood, err := sweepStandards(b.good)
	if err != nil || !slices.ContainsFunc(withGood, isBad) {
		return err
	}
	withBad, err := sweepStandards(b.bad)
	if err != nil {
		return err
	}
	var badStandards, goodStandards, workaroundStandards []string
	for i, standard := range failure.Standards {
		switch verdicts := [2]plugins.Verdict{withGood[i].Verdict, withBad[i].Verdict}; verdicts {
		case [2]plugins.Verdict{plugins.Bad, plugins.Bad}:
			badStandards = append(badStandards, standard)
		case [2]plugins.Verdict{plugins.Good, plugins.Good}:
			goodStandards = append(goodStandards, standard)
		case [2]plugins.Verdict{plugins.Good, plugins.Bad}, [2]plugins.Verdict{plugins.Bad, plugins.Good}:
			return nil
		}
		if b.bad == failure.Toolchain && withBad[i].Works() {
			workaroundStandards = append(workaroundStandards, standard)
		}
	}
	if len(badStandards) == 0 || len(goodStandards) == 0 {
		return nil
	}
	finding.DefaultStandard = append(finding.DefaultStandard, b.later)
	finding.Notes = append(finding.Notes, b.good+" and "+b.bad+" both have it with "+english.JoinOr(badStandards)+
		", and neither has it with "+english.JoinOr(goodStandards)+".")
	// The baseline may be at both boundaries, so do not add the workaround twice.
	workaround := "add " + english.JoinOr(workaroundStandards)
	if len(workaroundStandards) > 0 && !slices.Contains(finding.Workarounds, workaround) {
		finding.Workarounds = append(finding.Workarounds, workaround)
	}
	return nil
}
