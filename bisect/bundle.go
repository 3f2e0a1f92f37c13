package bisect

import (
	"context"

	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/input/project"
)

// createBundle passes a portable version of the report's commands to the option OnBundle.
func (s *session) createBundle(ctx context.Context) {
	var commands []repeat.ReportedCommand
	for i, failure := range s.report.Failures {
		addCommand := func(command string) {
			commands = append(commands, repeat.ReportedCommand{Command: command, Failure: i + 1})
		}
		addCommand(failure.Command)
		addCommand(failure.FixedCommand)
		for _, axis := range failure.AxisNames() {
			finding := failure.Axes[axis]
			for _, side := range finding.Repeat {
				addCommand(side.Command)
			}
			if finding.Evidence != nil {
				addCommand(finding.Reproducer)
				addCommand(finding.Reduced)
			}
		}
	}
	bundle, err := s.runner.Printer().CreateBundle(commands)
	if cause := context.Cause(ctx); err != nil && cause != nil {
		err = cause // the library is readable only briefly after cancellation
	}
	if bundle == nil {
		bundle = &repeat.Bundle{Files: map[string]project.File{}}
	}
	bundle.Redactor = s.redactor
	s.options.OnBundle(s.report, bundle, err)
}
