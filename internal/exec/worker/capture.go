package worker

import (
	"bytes"
	"regexp"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/probe"
)

// A capture processes the standard output and standard error of a step.
type capture struct {
	stdout, stderr lines.Writer

	mu             sync.Mutex
	combinedOutput lines.Excerpt // excerpt of stdout and stderr
	stdoutOnly     lines.Excerpt // excerpt of stdout
	digest         *probe.Digester
	matcher        *probe.Matcher
	number         string
	keepsStdout    bool // the step runs the user's program, whose output is its result
	bytesLeft      int64
	onOverflow     func() // called when the output exceeds bytesLeft
}

func (e *execution) newCapture(role probe.Role) *capture {
	c := &capture{digest: probe.NewDigester(), keepsStdout: role == probe.Run}
	c.matcher = probe.NewMatcher(probe.Output, probe.ProcessID{}, e.probe.Capture.Output)
	number := regexp.MustCompile(e.probe.Capture.NumberPattern)
	c.stderr.Line = func(line []byte) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bytesLeft -= int64(len(line)) + 1
		if c.bytesLeft < 0 {
			c.onOverflow()
		}
		c.combinedOutput.Add(line)
		c.matcher.Add(line)
		if c.keepsStdout && number.NumSubexp() > 0 {
			if match := number.FindSubmatch(line); match != nil {
				c.number = english.TruncateText(string(match[1]), 100)
			}
		}
	}
	c.stdout.Line = func(line []byte) {
		c.stderr.Line(line)
		if c.keepsStdout {
			// A program that prints __FILE__ must have identical output on every worker.
			if bytes.Contains(line, []byte(e.dir)) {
				line = []byte(replaceDirectories(string(line), e.placeholders.directories))
			}
			c.stdoutOnly.Add(line)
			c.digest.Add(line)
		}
	}
	return c
}

func (c *capture) buildResult() probe.StepResult {
	c.stdout.Flush()
	c.stderr.Flush()
	result := probe.StepResult{Output: c.combinedOutput.String(), Matches: c.matcher.Matches, Number: c.number}
	if c.keepsStdout {
		result.Stdout, result.Digest = c.stdoutOnly.String(), c.digest.String()
	}
	return result
}
