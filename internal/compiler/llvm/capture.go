package llvm

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

// capturePassRuns wraps read so that it also appends each pass run to j.runs.
func (j *compilation) capturePassRuns(read func(line []byte)) func(line []byte) {
	return func(line []byte) {
		read(line)
		if process := j.log.CurrentProcess(); process != nil && process.Passes.Last.Index == j.runs.Len()+1 {
			j.runs.Add(process.Passes)
		}
	}
}

func (j *compilation) saveRuns() error {
	if j.runs.Len() == 0 {
		return nil
	}
	data, err := j.runs.EncodeGob()
	return errors.Join(err, os.WriteFile(filepath.Join(os.TempDir(), filepath.Base(probe.RunsFile)), data, 0o600))
}

// captureDumps wraps read so that it does not receive LLVM's IR dumps. It records in run.Job the first dump that
// matches the origin pattern, and the dumps before and after the requested pass run.
func captureDumps(run *compiler.Run, read func(line []byte)) func(line []byte) {
	const maxDumpBytes = 1 << 20
	capture := run.Capture
	pattern := regexp.MustCompile(capture.Origin)
	var dump dumpReader
	var text bytes.Buffer
	savedCount := 0 // 1 after the dump before the pass run is saved, 2 after the dump after it
	return func(line []byte) {
		if isCommandHeader(line) {
			dump = dumpReader{}
		}
		wasAfter := dump.After
		switch {
		case dump.readLine(line):
			if capture.Origin != "" && run.Job.Origin == nil && pattern.Match(line) {
				origin := dump.Dump
				run.Job.Origin = &origin
			}
			if capture.DumpPassIndex > 0 && savedCount < 2 && text.Len() < maxDumpBytes {
				text.Write(line)
				text.WriteByte('\n')
			}
		case isDumpHeader(line):
			if savedCount == 1 && wasAfter {
				run.Job.PassDumps, savedCount = append(run.Job.PassDumps, text.String()), 2
			}
			text.Reset()
		default:
			if passRun, ok := parsePassRun(line); ok && passRun.Index == capture.DumpPassIndex && !dump.After {
				run.Job.PassDumps, savedCount = []string{text.String()}, 1
			}
			read(line)
		}
	}
}
