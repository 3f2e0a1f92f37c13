package live

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/plugins"
)

// A progress is the state of a run, accumulated from its events.
type progress struct {
	start       time.Time
	rows        []*row
	counts      bisect.Event
	setupStatus string // describes the toolchain download or compiler build in progress
}

// A row is one axis of one failure.
type row struct {
	failure       int
	message, axis string
	trialCount    int
	lastTrial     bisect.Event

	// initialRange and remainingRange count the candidate points at the start of the bisection and now.
	initialRange, remainingRange int
	// initialLineCount and lineCount measure the source that is being reduced.
	initialLineCount, lineCount int
	// goodPoints and bad list the points that got those verdicts.
	goodPoints, badPoints []string

	hasEnded bool
	summary  string
}

func (p *progress) applyEvent(event bisect.Event) {
	r := &row{}
	isEventRow := func(r *row) bool { return r.failure == event.Failure && r.axis == event.Axis }
	if i := slices.IndexFunc(p.rows, isEventRow); i >= 0 {
		r = p.rows[i]
	}
	switch event.Kind {
	case bisect.Began:
		p.rows = append(p.rows, &row{failure: event.Failure, message: event.Text, axis: event.Axis})
	case bisect.Tried:
		r.trialCount, r.lastTrial, p.setupStatus = r.trialCount+1, event, ""
		if event.Verdict == plugins.Good && !slices.Contains(r.goodPoints, event.Point) {
			r.goodPoints = append(r.goodPoints, event.Point)
		} else if event.Verdict == plugins.Bad && !slices.Contains(r.badPoints, event.Point) {
			r.badPoints = append(r.badPoints, event.Point)
		}
	case bisect.Narrowed:
		if event.Left > r.remainingRange {
			r.initialRange = event.Left
		}
		r.remainingRange = event.Left
	case bisect.Shrunk:
		r.lineCount, r.initialLineCount = event.Left, max(r.initialLineCount, event.Left)
	case bisect.Ended:
		r.hasEnded, r.summary = true, event.Text
	case bisect.Counted:
		p.counts = event
	case bisect.Downloading, bisect.Building:
		p.setupStatus = event.Text
	case bisect.Warned:
	}
}

func countBisectionSteps(points int) int { return bits.Len(uint(max(1, points) - 1)) }

// estimateRemainingTime extrapolates from the mean build time. It returns 0 before the third build, during a reduction,
// whose build count is unpredictable, and during the compiler axis, which reports an estimate itself.
func (p *progress) estimateRemainingTime(now time.Time) time.Duration {
	// All failures share the builds of an axis.
	maxBuildsByAxis, remainingBuilds := map[string]int{}, 0
	for _, r := range p.rows {
		maxBuildsByAxis[r.axis] = max(maxBuildsByAxis[r.axis], r.estimateRemainingBuilds())
	}
	for _, axisBuilds := range maxBuildsByAxis {
		remainingBuilds += axisBuilds
	}
	isUnpredictable := func(r *row) bool { return (r.lineCount > 0 || r.axis == axes.Compiler) && !r.hasEnded }
	if p.counts.Built < 3 || slices.ContainsFunc(p.rows, isUnpredictable) {
		return 0
	}
	return now.Sub(p.start) * time.Duration(remainingBuilds) / time.Duration(p.counts.Built)
}

func (r *row) estimateRemainingBuilds() int {
	const confirmationCount, typicalBisection, typicalSweep = 2, 16, 6
	switch {
	case r.hasEnded:
		return 0
	case r.remainingRange > 0:
		return countBisectionSteps(r.remainingRange) + confirmationCount
	case r.axis == axes.Pass || r.axis == axes.Commit:
		return max(confirmationCount, typicalBisection-r.trialCount)
	}
	return max(1, typicalSweep-r.trialCount)
}

var (
	boldStyle, faintStyle = ansi.Style{}.Bold(), ansi.Style{}.Faint()
	verdictStyles         = map[plugins.Verdict]ansi.Style{
		plugins.Good: ansi.Style{}.ForegroundColor(ansi.Green),
		plugins.Bad:  ansi.Style{}.ForegroundColor(ansi.Red),
	}
)

// sanitizeLine removes line breaks and escape sequences, so that a compiler's output cannot control the terminal.
func sanitizeLine(text string) string {
	return strings.Join(strings.Fields(render.SanitizeText(text)), " ")
}

// renderFrame renders the progress in a window of width columns and height lines. If the rows do not fit, it omits the
// finished axes first.
func (p *progress) renderFrame(width, height int, now time.Time) string {
	isOverflowing := 2*len(p.rows) > 3*height/2
	rows := slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool {
		return r.hasEnded && (r.summary == "" || isOverflowing)
	})
	var lines []string
	for i, r := range rows {
		if i == 0 || rows[i-1].failure != r.failure {
			lines = append(lines, boldStyle.Styled(fmt.Sprintf("%d. %s", r.failure, sanitizeLine(r.message))))
		}
		lines = append(lines, r.renderLine(width, now))
	}
	if len(p.rows) == 0 {
		lines = []string{selectSpinnerFrame(now) + " Building the repro as it is"}
	}
	if p.setupStatus != "" {
		lines = append(lines, sanitizeLine(p.setupStatus))
	}
	lines = append(lines[:min(len(lines), max(0, height-2))], faintStyle.Styled(p.formatFooter(width, now)))
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, width-1, "…")
	}
	return strings.Join(lines, "\n")
}

const narrowWidth = 60

func (p *progress) formatFooter(width int, now time.Time) string {
	counts := fmt.Sprintf("%d running, %d built, %d cached", p.counts.Running, p.counts.Built, p.counts.Cached)
	timeText := now.Sub(p.start).Round(time.Second).String()
	if remainingTime := p.estimateRemainingTime(now); remainingTime > 0 {
		timeText += fmt.Sprintf(", about %s left", max(time.Second, remainingTime.Round(time.Second)))
	}
	if width < narrowWidth {
		return timeText + "; " + counts
	}
	return counts + "; " + timeText
}

func selectSpinnerFrame(now time.Time) string {
	return string([]rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")[now.UnixMilli()/frameInterval.Milliseconds()%10])
}

func (r *row) renderLine(width int, now time.Time) string {
	if r.hasEnded {
		return fmt.Sprintf(" ✓ %-9s %s", sanitizeLine(r.axis), sanitizeLine(r.summary))
	}
	state := "waiting for a build"
	switch {
	case r.lineCount > 0:
		state = fmt.Sprintf("%s of %s lines left",
			humanize.Comma(int64(r.lineCount)), humanize.Comma(int64(r.initialLineCount)))
	case r.remainingRange > 1 && width < narrowWidth:
		state = humanize.Comma(int64(r.remainingRange)) + " left"
	case r.remainingRange > 1:
		const cellCount = 12
		remainingFraction := math.Log(float64(r.remainingRange)) / math.Log(float64(r.initialRange))
		filledCells := int(math.Round(cellCount * (1 - remainingFraction)))
		bar := strings.Repeat("█", filledCells) + strings.Repeat("░", cellCount-filledCells)
		state = fmt.Sprintf("%s %s of %s left", bar,
			humanize.Comma(int64(r.remainingRange)), humanize.Comma(int64(r.initialRange)))
	case r.trialCount > 0:
		state = english.FormatCount(r.trialCount, "trial")
	}
	if r.trialCount > 0 {
		state += "; " + r.formatVerdicts()
	}
	return fmt.Sprintf(" %s %-9s %s", selectSpinnerFrame(now), sanitizeLine(r.axis), state)
}

// formatVerdicts lists the points of a sweep by verdict. For a bisection it lists only the latest good and bad points,
// which bound the range.
func (r *row) formatVerdicts() string {
	var groups []string
	for _, verdict := range []plugins.Verdict{plugins.Bad, plugins.Good} {
		points := r.badPoints
		if verdict == plugins.Good {
			points = r.goodPoints
		}
		if r.initialRange > 0 || r.axis == axes.Pass || r.axis == axes.Commit || r.axis == axes.Flags {
			points = points[max(0, len(points)-1):]
		}
		if len(points) > 0 {
			groups = append(groups, verdictStyles[verdict].Styled(string(verdict))+": "+sanitizeLine(strings.Join(points, ", ")))
		}
	}
	if len(groups) == 0 {
		return sanitizeLine(r.lastTrial.Point) + " " + english.DescribeVerdict(r.lastTrial.Verdict)
	}
	return strings.Join(groups, "; ")
}
