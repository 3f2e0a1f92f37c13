package live

import (
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/plugins"

	"github.com/rbisect/rbisect/internal/testutil"
)

// newHalfCompleteProgress returns a run whose pass bisection has completed 5 of 10 steps, and the current time.
func newHalfCompleteProgress() (*progress, time.Time) {
	p := &progress{start: time.Unix(0, 0)}
	for _, event := range []bisect.Event{
		{Kind: bisect.Began, Failure: 1, Axis: "opt", Text: "no\x1b[2J such\ninstruction 指令指令指令"},
		{Kind: bisect.Began, Failure: 1, Axis: "pass"},
		{Kind: bisect.Began, Failure: 1, Axis: "arch"},
		{Kind: bisect.Ended, Failure: 1, Axis: "opt", Text: "shows only at -O0"},
		{Kind: bisect.Ended, Failure: 1, Axis: "arch"},
		{Kind: bisect.Narrowed, Failure: 1, Axis: "pass", Left: 1024},
		{Kind: bisect.Narrowed, Failure: 1, Axis: "pass", Left: 32},
		{Kind: bisect.Tried, Failure: 1, Axis: "pass", Point: "limit 96", Verdict: plugins.Good},
		{Kind: bisect.Counted, Running: 2, Built: 9, Cached: 1},
	} {
		p.applyEvent(event)
	}
	return p, p.start.Add(10 * time.Second)
}

func TestRenderFrame(t *testing.T) {
	p, now := newHalfCompleteProgress()
	expected := `1. no�[2J such instruction 指令指令指令
 ✓ opt       shows only at -O0
 ⠋ pass      ██████░░░░░░ 32 of 1,024 left; good: limit 96
2 running, 9 built, 1 cached; 10s, about 8s left`
	testutil.CheckEqual(t, ansi.Strip(p.renderFrame(80, 24, now)), expected)
}

func TestFrameFitsAnyWindow(t *testing.T) {
	p, now := newHalfCompleteProgress()
	for width := 1; width < 70; width++ {
		for height := 1; height < 7; height++ {
			lines := strings.Split(p.renderFrame(width, height, now), "\n")
			for _, line := range lines {
				if ansi.StringWidth(line) > width || len(lines) > height {
					t.Fatalf("the frame overflows a %dx%d window: %q", width, height, lines)
				}
			}
		}
	}
}
