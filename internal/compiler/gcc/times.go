package gcc

import (
	"regexp"
	"strconv"
	"strings"
)

// TimingFlags implements compiler.PassTimer.
func (Command) TimingFlags() []string { return []string{"-ftime-report"} }

var (
	// timingRow captures the name and the wall time, which is the last column before the memory usage.
	timingRow = regexp.MustCompile(`^ (\S.*?) *:.* (\d+\.\d+) \( *\d+%\)`)
	// aggregateRow matches the rows that sum the times of other rows.
	aggregateRow = regexp.MustCompile(`^(phase |\||callgraph (functions expansion|ipa passes)$)`)
)

// ParsePassTimes implements compiler.PassTimer.
func (Command) ParsePassTimes(report string) map[string]float64 {
	secondsByPass := map[string]float64{}
	for line := range strings.Lines(report) {
		if row := timingRow.FindStringSubmatch(line); row != nil && !aggregateRow.MatchString(row[1]) {
			wallTime, _ := strconv.ParseFloat(row[2], 64)
			secondsByPass[row[1]] += wallTime
		}
	}
	return secondsByPass
}
