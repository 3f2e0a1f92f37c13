package llvm

import (
	"regexp"
	"strconv"
	"strings"
)

// TimingFlags implements compiler.PassTimer.
func (c Command) TimingFlags() []string {
	if c.Tool == LLC || c.Tool == Opt {
		return []string{"-time-passes"}
	}
	return []string{"-ftime-report"}
}

var (
	// timingRow ends with the wall time, an optional instruction count, and the name.
	timingRow = regexp.MustCompile(`^ .*?([\d.]+) \( *[\d.]+%\) +(?:\d+ +)*([^\d ].*?)(?: #\d+)?\s*$`)
	// aggregateRow matches the rows that sum the times of other rows.
	aggregateRow = regexp.MustCompile(`^Total$|PassManager|PassAdaptor|InlinerWrapperPass|DevirtSCCRepeatedPass`)
)

// ParsePassTimes implements compiler.PassTimer.
func (Command) ParsePassTimes(report string) map[string]float64 {
	secondsByPass, inPasses := map[string]float64{}, false
	for line := range strings.Lines(report) {
		row := timingRow.FindStringSubmatch(line)
		switch {
		case strings.Contains(line, "execution timing report"):
			inPasses = true
		case row != nil && inPasses && !aggregateRow.MatchString(row[2]):
			wallTime, _ := strconv.ParseFloat(row[1], 64)
			secondsByPass[row[2]] += wallTime
		case row != nil && row[2] == "Total":
			inPasses = false
		}
	}
	return secondsByPass
}
