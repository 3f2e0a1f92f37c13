package cli

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/internal/ui/live"
)

// attachProgress sets options.Progress to a live view on a terminal, and otherwise to a line per trial. The caller must
// call stopProgress before it prints anything else.
func (c *console) attachProgress(options bisect.Options, isQuiet bool) (_ bisect.Options, stopProgress func()) {
	terminal, isFile := c.stderr.(*os.File)
	if isQuiet || !isFile || !isInForeground(terminal) || os.Getenv("TERM") == "dumb" {
		options.Progress = c.newProgressPrinter(isQuiet)
		return options, func() {}
	}
	view, confirmPrompt, printWarning := live.StartView(terminal), options.Confirm, c.newProgressPrinter(true)
	options.Progress = func(event bisect.Event) {
		view.AddEvent(event)
		if event.Kind == bisect.Warned {
			view.RunWhileHidden(func() { printWarning(event) })
		}
	}
	options.Confirm = func(prompt string) (isConfirmed bool) {
		view.RunWhileHidden(func() { isConfirmed = confirmPrompt(prompt) })
		return isConfirmed
	}
	return options, view.Close
}

// isInForeground reports whether file is a terminal on which rbisect runs as the foreground job.
func isInForeground(file *os.File) bool {
	foregroundGroup, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	processGroup, _ := unix.Getpgid(0)
	return err == nil && int(int32(foregroundGroup)) == processGroup
}

// newProgressPrinter returns a function that prints a line for each event. If isQuiet, it prints only warnings.
func (c *console) newProgressPrinter(isQuiet bool) func(bisect.Event) {
	printedEvents := map[bisect.Event]bool{}
	return func(event bisect.Event) {
		switch {
		case event.Kind == bisect.Warned:
			c.printWarning(event.Text)
		case isQuiet:
		case event.Kind == bisect.Downloading || event.Kind == bisect.Building:
			c.printDiagnostic(event.Text)
		case event.Kind == bisect.Tried && !printedEvents[event]:
			printedEvents[event] = true
			c.printDiagnostic(fmt.Sprintf("[%d] %-9s %s: %s", event.Failure, event.Axis, event.Point,
				render.FormatVerdict(event.Verdict)))
		case event.Kind == bisect.Shrunk && !printedEvents[event]:
			printedEvents[event] = true
			c.printDiagnostic(fmt.Sprintf("[%d] %-9s %s", event.Failure, event.Axis, english.FormatCount(event.Left, "line")))
		case event.Kind == bisect.Ended && event.Text != "":
			c.printDiagnostic(fmt.Sprintf("[%d] %-9s done: the failure %s", event.Failure, event.Axis, event.Text))
		}
	}
}
