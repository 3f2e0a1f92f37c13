package triage

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/repro"
)

// A candidate is one set of build settings to try for the report's repro.
type candidate struct {
	settings repro.Settings
	// assumptions holds the notes that the report lists if this candidate is selected.
	assumptions []string
	// isPrimary is true if the command is the reporter's, or the most likely inferred one. release is the reporter's
	// toolchain, such as clang-19 or rocm-6.4, or "".
	isPrimary bool
	release   string
}

var versionedCompiler = regexp.MustCompile(`\b(clang(?:\+\+)?|llc|opt)-\d+\b`)

// listCandidates returns the candidates in the order in which to try them.
func (tr *triager) listCandidates() []candidate {
	var candidates []candidate
	attempts := tr.draft.ListCompleteAttempts()
	for _, attempt := range attempts[:min(len(attempts), maxAttempts)] {
		// Every explicit command is primary.
		c := candidate{settings: tr.baseRepro.Settings, isPrimary: len(candidates) == 0 || !tr.draft.IsInferred}
		if attempt.BadOutput != "" && !tr.hasFailureCriteria {
			c.settings.BadOutput = attempt.BadOutput
		} else if attempt.BadOutput != "" {
			continue
		}
		c.settings.Build, c.settings.Run = tr.addLibraryInclude(attempt.Build), attempt.Run
		if attempt.Build != "" {
			c.assumptions = []string{"The command is " + strings.TrimSuffix(c.settings.Build+" && "+attempt.Run, " && ")}
		}
		candidates = append(candidates, c)
	}
	if expected, ok := findReferenceOutput(attempts); ok {
		c := candidates[0]
		c.settings.ExpectStdout = expected
		candidates = append(candidates, c.withAssumption("The reporter's other run is assumed to print the right result."))
	}
	if attachedSettings := tr.baseRepro.Settings; len(candidates) == 0 || hasBuildCommand(attachedSettings) {
		candidates = slices.Insert(candidates, 0, candidate{settings: attachedSettings, isPrimary: true})
	} else if tr.draft.IsInferred {
		candidates = append(candidates, candidate{settings: attachedSettings})
	}

	return tr.expandToolchains(candidates)
}

// findReferenceOutput returns the output of the reporter's program when built with another compiler release. If the
// result is also wrong at -O0, that run is the only source of the expected output.
func findReferenceOutput(attempts []issue.Attempt) (string, bool) {
	if len(attempts) == 0 || attempts[0].Run == "" {
		return "", false
	}
	firstAttempt := attempts[0]
	i := slices.IndexFunc(
		attempts,
		func(a issue.Attempt) bool { return a.RunOutput != "" && a.RunOutput != firstAttempt.RunOutput },
	)
	if i < 0 {
		return "", false
	}
	otherAttempt := attempts[i]
	mayContainPrompt := strings.ContainsAny(firstAttempt.RunOutput+otherAttempt.RunOutput, "$%#")
	isOtherRelease := versionedCompiler.FindString(firstAttempt.Build) != versionedCompiler.FindString(otherAttempt.Build)
	return otherAttempt.RunOutput, isOtherRelease && !mayContainPrompt
}

// withAssumption returns a copy of c with note appended to its assumptions.
func (c candidate) withAssumption(note string) candidate {
	c.assumptions = append(slices.Clone(c.assumptions), note)
	return c
}

// expandToolchains returns candidates pinned to the reporter's release, followed by the same candidates with any
// installed release.
func (tr *triager) expandToolchains(candidates []candidate) []candidate {
	const otherRelease = " is not installed or does not show the failure, so another release was used."
	var pinnedCandidates, fallbacks []candidate
	for _, c := range candidates {
		if tr.draft.ROCm != "" && c.settings.Toolchain == "" && !versionedCompiler.MatchString(c.settings.Build) {
			c.release = listROCmNames(tr.draft.ROCm)[1]
			for _, name := range listROCmNames(tr.draft.ROCm) {
				pinnedCandidate := c
				pinnedCandidate.settings.Toolchain = name
				pinnedCandidates = append(pinnedCandidates, pinnedCandidate)
			}
			c = c.withAssumption("ROCm " + tr.draft.ROCm + otherRelease)
		} else if compilerName := versionedCompiler.FindString(c.settings.Build); compilerName != "" {
			c.release = "clang" + compilerName[strings.LastIndex(compilerName, "-"):]
			pinnedCandidates = append(pinnedCandidates, c)
			c.settings.Build = versionedCompiler.ReplaceAllString(c.settings.Build, "$1")
			c = c.withAssumption(compilerName + otherRelease)
		} else if tr.draft.LLVM != "" && c.settings.Toolchain == "" && !strings.Contains(c.settings.Build, "hipcc") {
			c.release = "clang-" + tr.draft.LLVM
			pinnedCandidate := c
			pinnedCandidate.settings.Toolchain = c.release
			pinnedCandidates, c = append(pinnedCandidates, pinnedCandidate), c.withAssumption(c.release+otherRelease)
		}
		fallbacks = append(fallbacks, c)
	}
	return append(pinnedCandidates, fallbacks...)
}

// listROCmNames returns the possible toolchain names of a ROCm version: major.minor.patch, then major.minor.
func listROCmNames(version string) []string {
	parts := append(strings.Split(version, "."), "0")
	return []string{"rocm-" + strings.Join(parts[:3], "."), "rocm-" + strings.Join(parts[:2], ".")}
}

var driverName = regexp.MustCompile(`(^|&& |\| )((?:\w+=\S* )*(?:hipcc|(?:amd)?clang(?:\+\+)?(?:-\d+)?)) `)

// addLibraryInclude adds the library's include directory to build, to replace the reporter's copy of the library.
func (tr *triager) addLibraryInclude(build string) string {
	if tr.baseRepro.Settings.Library == "" || strings.Contains(build, "-cc1") {
		return build
	}
	return driverName.ReplaceAllString(build, "$1$2 -I../include ")
}

// listArchs returns the GPU targets to compare, the reporter's first, or nil if the report specifies none.
func (tr *triager) listArchs() []string {
	if tr.draft.GPU == "" {
		return nil
	}
	return append([]string{tr.draft.GPU}, gpu.CommonTargets...)
}
