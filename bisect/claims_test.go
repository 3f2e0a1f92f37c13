package bisect_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
)

// An auditor checks the claims of one report against the scenario, and against the points that were built.
type auditor struct {
	*testing.T
	*randomScenario
	failure bisect.Failure
	text    string
	// recordClaim records that the report made a kind of claim.
	recordClaim func(claim string)
}

func TestEveryClaimIsSupportedByTrials(t *testing.T) {
	const seedCount = 30
	seenClaims, scenarioCount := map[string]bool{}, 0
	for seed := range uint64(seedCount) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			scenarioCount++
			scenario := newRandomScenario(rand.New(rand.NewPCG(seed, 13)))
			report := prepareScenario(t, scenario.Scenario)(bisect.Run)
			var text strings.Builder
			err := render.WriteText(&text, report, render.Style{Width: 120})
			if err != nil || len(report.Failures) != 1 {
				t.Fatalf("got %v and\n%s", err, &text)
			}
			unwrappedText := strings.Join(strings.Fields(text.String()), " ")
			a := auditor{t, scenario, report.Failures[0], unwrappedText, func(claim string) { seenClaims[claim] = true }}
			a.checkReleases()
			a.checkFlags()
			a.checkCommits()
			a.checkWorkarounds()
			if t.Failed() {
				t.Log(a.text)
			}
		})
	}
	for _, claim := range []string{
		"new in", "gone in", "default changes in", "several releases", "the options?", "sufficient",
		"Cause commit", "first commit", "at least since",
		"build at", "build for", "build with", "add", "leave out", "revert the change to",
	} {
		if scenarioCount == seedCount && !seenClaims[claim] {
			t.Errorf("no scenario produced the claim %q, so its check was not run", claim)
		}
	}
}

var (
	separator          = regexp.MustCompile(`, | or | and `)
	releaseListPattern = `sim-\d(?:(?:, | or )sim-\d)*`
)

// parseLists returns the items of each match of listPattern that follows phrase in a.text.
func (a auditor) parseLists(phrase, listPattern string) (items []string) {
	for _, match := range regexp.MustCompile(phrase+` (`+listPattern+`)`).FindAllStringSubmatch(a.text, -1) {
		a.recordClaim(phrase)
		items = append(items, separator.Split(match[1], -1)...)
	}
	return items
}

// findBoundary iterates over the releases from the baseline in the direction of step. It returns the first good
// release, the last bad one before it, and the candidates for the change in between.
func (a auditor) findBoundary(step int) (goodRelease, lastBad string, candidates []string) {
	lastBadIndex := slices.Index(allReleases, a.baseline.toolchain)
	for i := lastBadIndex; i >= 0 && i < len(allReleases); i += step {
		if s := a.getObservedState(a.baseline.withToolchain(allReleases[i], "")); s == stateBad {
			lastBadIndex = i
		} else if s.isGood() {
			candidates = allReleases[min(i, lastBadIndex)+1 : max(i, lastBadIndex)+1]
			return allReleases[i], allReleases[lastBadIndex], candidates
		}
	}
	return "", "", nil
}

// differOnlyInDefault reports whether the releases goodRelease and lastBad agree for every explicit standard, and the
// result depends on the standard.
func (a auditor) differOnlyInDefault(goodRelease, lastBad string, computeState func(point) state) bool {
	var bothFail, bothPass bool
	for _, standard := range standards {
		x := computeState(a.baseline.withToolchain(goodRelease, standard))
		y := computeState(a.baseline.withToolchain(lastBad, standard))
		if x == stateBad && y.isGood() || x.isGood() && y == stateBad {
			return false
		}
		bothFail, bothPass = bothFail || x == stateBad && y == stateBad, bothPass || x.isGood() && y.isGood()
	}
	return bothFail && bothPass
}

func (a auditor) checkReleases() {
	finding := a.failure.Axes["toolchain"]
	var defaultChangeReleases []string
	for _, end := range []struct {
		phrase string
		step   int
		actual []string
	}{{"new in", -1, finding.FirstBadCandidates}, {"gone in", 1, finding.FirstFixedCandidates}} {
		goodRelease, lastBad, candidates := a.findBoundary(end.step)
		if !slices.Equal(end.actual, candidates) {
			a.Errorf("%s: got %q, expected %q", end.phrase, end.actual, candidates)
		} else if len(candidates) > 1 {
			a.recordClaim("several releases")
		}
		if goodRelease != "" && a.differOnlyInDefault(goodRelease, lastBad, a.computeState) {
			if !a.differOnlyInDefault(goodRelease, lastBad, a.getObservedState) ||
				!slices.Contains(finding.DefaultStandard, max(goodRelease, lastBad)) {
				a.Errorf("%s and %s differ in their default, and the finding has %q",
					goodRelease, lastBad, finding.DefaultStandard)
			}
			defaultChangeReleases, candidates = append(defaultChangeReleases, candidates...), nil
		}
		if claimedReleases := a.parseLists(end.phrase, releaseListPattern); !slices.Equal(claimedReleases, candidates) {
			a.Errorf("the report claims %s %q, expected %q", end.phrase, claimedReleases, candidates)
		}
	}
	claimedReleases := a.parseLists("default changes in", releaseListPattern)
	claimedReleases = append(claimedReleases, a.parseLists("again in", releaseListPattern)...)
	if !slices.Equal(claimedReleases, defaultChangeReleases) {
		a.Errorf("the report claims that the default changes in %q, expected %q", claimedReleases, defaultChangeReleases)
	}
}

func (a auditor) checkFlags() {
	finding := a.failure.Axes["flags"]
	requiredFlags := a.parseLists("the options?", `-f\w(?:(?:, | and )-f\w)*`)
	if len(finding.SufficientFlagSets) == 0 != slices.Equal(requiredFlags, finding.Culprits) {
		a.Errorf("the report requires %q, of the culprits %q and the sets %q", requiredFlags, finding.Culprits,
			finding.SufficientFlagSets)
	}
	for _, flag := range requiredFlags {
		if !a.getObservedState(a.baseline.withoutFlags(flag)).isGood() {
			a.Errorf("no good build shows that %s is needed", flag)
		}
	}
	// The build that proves a set may keep flags that it needs to be testable, but none that the failure requires.
	for _, set := range finding.SufficientFlagSets {
		a.recordClaim("sufficient")
		isProved := false
		for dropped := range a.droppedFlags {
			p := a.baseline
			p.droppedFlags = dropped
			isProved = isProved || a.getObservedState(p) == stateBad && !slices.ContainsFunc(reproFlags, func(flag string) bool {
				if hasFlag := p.withoutFlags(flag) != p; slices.Contains(set, flag) {
					return !hasFlag
				}
				return a.computeState(p.withoutFlags(flag)).isGood()
			})
		}
		if !isProved {
			a.Errorf("no bad build shows that %q suffice", set)
		}
	}
}

func (a auditor) checkCommits() {
	finding, history := a.failure.Axes["commit"], a.History
	index := history.FindCommit(finding.FirstBad)
	hasCause := func(commit int) bool { return commit >= 0 && simulate.IsOn(history.RenderHeader(commit), "cause") }
	isCulprit := func(hash string) bool {
		return hasCause(history.FindCommit(hash)) && !hasCause(history.FindCommit(hash)-1)
	}
	isOldest := finding.Status == plugins.NeverWorked && classifyHeader(history.RenderHeader(index)) == stateBad
	for commit := range index {
		// A commit from before the header was moved cannot be classified unmodified.
		isOldest = isOldest && (classifyHeader(history.RenderHeader(commit)) == stateOtherFailure ||
			history.FindHeaderPath(commit) != history.FindHeaderPath(history.Tip()))
	}
	for _, claim := range []struct {
		phrase  string
		isValid bool
	}{
		{"Cause commit", slices.ContainsFunc(finding.Candidates, isCulprit) && index != 0},
		{"first commit", isOldest && index == 0},
		{"at least since", isOldest && index > 0},
		{"never worked", false},
		{"no regression", false},
	} {
		if !strings.Contains(a.text, claim.phrase) {
			continue
		}
		a.recordClaim(claim.phrase)
		if !claim.isValid {
			a.Errorf("the report claims %q, and the finding is %s at commit %d", claim.phrase, finding.Status, index)
		}
	}
	if finding.Status == plugins.NeverWorked && !isOldest ||
		finding.Status == plugins.Found && !isCulprit(finding.FirstBad) {
		a.Errorf("the finding is %s at commit %d", finding.Status, index)
	}
}

func (a auditor) checkWorkarounds() {
	var workarounds []string
	for _, name := range a.failure.AxisNames() {
		workarounds = append(workarounds, a.failure.Axes[name].Workarounds...)
	}
	if !slices.Equal(workarounds, a.failure.Advice.Workarounds) ||
		strings.Count(a.text, "(tested)") != len(workarounds) {
		a.Errorf("workarounds in the findings = %q, in Advice = %q", workarounds, a.failure.Advice.Workarounds)
	}
	for _, workaround := range workarounds {
		points := a.parseWorkaround(workaround)
		isUnconfirmed := func(p point) bool { return a.getObservedState(p) != statePassing }
		if len(points) == 0 || slices.ContainsFunc(points, isUnconfirmed) {
			a.Errorf("no good build confirms the workaround %q", workaround)
		}
	}
}

// parseWorkaround returns the points that workaround recommends.
func (a auditor) parseWorkaround(workaround string) (points []point) {
	for phrase, change := range map[string]func(p *point, item string){
		"build at":   func(p *point, level string) { p.level = strings.TrimPrefix(level, "-") },
		"build for":  func(p *point, arch string) { p.arch = arch },
		"build with": func(p *point, release string) { p.toolchain = release },
		"add":        func(p *point, standard string) { p.standard = standard },
		"leave out":  func(p *point, flags string) { *p = p.withoutFlags(separator.Split(flags, -1)...) },
		"revert the change to": func(p *point, _ string) {
			header := a.History.RenderHeader(a.History.Tip())
			p.header = classifyHeader(strings.Replace(header, "cause = on", "cause = ", 1))
		},
	} {
		listText, found := strings.CutPrefix(workaround, phrase)
		if !found {
			continue
		}
		a.recordClaim(phrase)
		items := []string{strings.TrimSpace(listText)}
		if !strings.Contains(listText, " and ") {
			items = separator.Split(items[0], -1)
		}
		for _, item := range items {
			p := a.baseline
			change(&p, item)
			points = append(points, p)
		}
	}
	return points
}
