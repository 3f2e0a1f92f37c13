package compilers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
)

// SetRemainingBuilds sets the estimated number of remaining builds.
func (s *Source) SetRemainingBuilds(buildCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remainingBuilds = buildCount
}

// FormatEstimate describes the number of remaining builds, and their duration if stored builds provide timings. commit
// may be any commit of Repo.
func (p Plan) FormatEstimate(commit string) string {
	var seconds []float64
	for _, record := range p.ListStoredBuilds(commit) {
		if record.IsSuccess() {
			seconds = append(seconds, record.Seconds)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return formatEstimate(max(1, p.remainingBuilds), seconds)
}

func formatEstimate(buildCount int, seconds []float64) string {
	count := "about " + english.FormatCount(buildCount, "build")
	if len(seconds) == 0 {
		return count + "; the first is a clean build, which for LLVM takes some hours divided by the number of cores"
	}
	// Use the lower median: if seconds has two elements, the smaller is an incremental build's.
	slices.Sort(seconds)
	totalDuration := time.Duration(float64(buildCount) * seconds[(len(seconds)-1)/2] * float64(time.Second))
	text := max(time.Second, totalDuration.Round(time.Second)).String()
	if totalDuration >= time.Minute {
		text = strings.TrimSuffix(totalDuration.Round(time.Minute).String(), "0s")
	}
	if len(seconds) == 1 {
		return count + ", at most " + text
	}
	return count + ", roughly " + text
}

// progressPattern matches the progress prefix that Ninja and CMake's makefiles print.
var progressPattern = regexp.MustCompile(`^\[(\d+/\d+| *\d+%)\]`)

// startProgress logs the start of the build of commit. It returns a function that parses each output line and logs the
// progress periodically.
func (p Plan) startProgress(commit string) (handleOutput func(line string)) {
	const interval = 30 * time.Second
	prefix, remainingEstimate := "building the compiler at "+english.AbbreviateHash(commit), p.FormatEstimate(commit)
	p.config.Log.ReportCompilerBuild(fmt.Sprintf("%s (left: %s)", prefix, remainingEstimate))
	lastReport := time.Now()
	return func(line string) {
		if match := progressPattern.FindStringSubmatch(line); match != nil && time.Since(lastReport) > interval {
			lastReport = time.Now()
			p.config.Log.ReportCompilerBuild(
				fmt.Sprintf("%s: %s (left: %s)", prefix, strings.TrimSpace(match[1]), remainingEstimate))
		}
	}
}
