// Package bundle writes an archive to attach to a bug report: the summary, the repro, the IR, and a script that builds
// the good and the bad side of each boundary without rbisect.
package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/render"
)

// A Search is one repro's report, with the portable form of its commands.
type Search struct {
	Report *bisect.Report
	// Portable is nil if the search produced none. Err is then the reason, if there is one.
	Portable *repeat.Bundle
	Err      error
}

// Write writes searches to the archive file, and returns notes for the user to read before publishing it. With more
// than one search, each gets a numbered subdirectory.
func Write(file string, searches []Search) (notes []string, err error) {
	rootDir, files := deriveRootName(file), map[string]project.File{}
	for i, search := range searches {
		dir := rootDir
		if len(searches) > 1 {
			dir = path.Join(rootDir, fmt.Sprintf("%d-%s", i+1, filepath.Base(search.Report.Repro)))
		}
		c, err := collectContents(search)
		if err != nil {
			return nil, err
		}
		for name, content := range c.files {
			files[path.Join(dir, name)] = content
		}
		notes = append(notes, c.notes...)
	}
	return notes, writeArchive(file, files)
}

// contents holds the archive files of one search.
type contents struct {
	portableBundle *repeat.Bundle
	redactor       *secret.Redactor
	files          map[string]project.File
	sides          []side
	// sourceDirs has the subdirectory of sources/ for each of sides.
	sourceDirs []string
	notes      []string
}

func collectContents(search Search) (*contents, error) {
	c := &contents{portableBundle: search.Portable, files: map[string]project.File{}}
	if c.portableBundle == nil {
		c.portableBundle = &repeat.Bundle{Files: map[string]project.File{}}
	}
	c.redactor = cmp.Or(c.portableBundle.Redactor, &secret.Redactor{})
	c.portableBundle = redactSides(c.portableBundle, c.redactor)
	c.notes = slices.Clone(c.portableBundle.Notes)
	if search.Err != nil {
		c.notes = append(c.notes, fmt.Sprintf("The bundle has no sources and no repeat.sh: %v.", search.Err))
	} else if c.portableBundle.HasFullLibrary {
		c.notes = append(c.notes, "The bundle has all of the library's tracked files, since the library's own build runs.")
	}
	report, err := cloneReport(search.Report)
	if err != nil {
		return nil, err
	}
	c.relocateReport(report)
	maps.Copy(c.files, c.portableBundle.Files)
	if len(c.sides) > 0 {
		c.sourceDirs = c.addSources()
	}
	c.maskFiles()
	if len(c.sides) > 0 {
		c.addScripts(report)
	}
	c.notes = secret.MapStrings(c.notes, c.redactor.RedactText)
	return c, c.addSummaries(report)
}

func cloneReport(report *bisect.Report) (*bisect.Report, error) {
	data, err := json.Marshal(report)
	reportCopy := &bisect.Report{}
	return reportCopy, errors.Join(err, json.Unmarshal(data, reportCopy))
}

// relocateReport rewrites the paths and commands in report to those of the bundle, and populates c.sides.
func (c *contents) relocateReport(report *bisect.Report) {
	report.Resume, report.CompilerCommand = "", "" // the command line may contain a token
	for i := range report.Trials {
		report.Trials[i].Replay = "" // a replay token encodes settings, and uncommitted changes that no build may have read
	}
	for i := range report.Failures {
		c.addFailureSides(i+1, &report.Failures[i])
		for _, finding := range report.Failures[i].Axes {
			if evidence := finding.Evidence; evidence != nil {
				evidence.IRBefore, evidence.IRAfter = c.addIR(evidence.IRBefore), c.addIR(evidence.IRAfter)
			}
		}
	}
}

func (c *contents) addIR(file string) string {
	if file == "" {
		return ""
	}
	content, err := os.ReadFile(file)
	if err != nil {
		c.notes = append(c.notes, fmt.Sprintf("The bundle lacks some IR: %v.", err))
		return ""
	}
	return c.portableBundle.AddFile("ir", filepath.Base(file), content)
}

const readmeInstructions = `
## Reproducing the findings

Run this with a POSIX shell. It needs the compilers and the build tools, but not rbisect.

    sh repeat.sh          # builds each side, and prints the expected and the actual verdict
    sh repeat.sh 2        # builds side 2 only, and prints its output too
    sh repeat.sh --list   # lists the sides, and the variables that name the compilers

| Path | Contents |
|---|---|
| sides/ | the commands of each side |
| sources/common/ | the repro, and the library's files that are the same at every side |
| sources/N/ | the files that differ between sides |
| ir/ | the IR before and after the pass, if one was found |
| report.json, summary.txt | this report, as JSON and as text |
`

func (c *contents) addSummaries(report *bisect.Report) error {
	var text, data bytes.Buffer
	encoder := json.NewEncoder(render.EscapeJSONControls(&data))
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := errors.Join(encoder.Encode(report), render.WriteText(&text, report, render.Style{Verbose: true}))
	readme := render.FormatMarkdown(report, render.CommentLimit)
	if len(c.sides) > 0 {
		readme += readmeInstructions
	}
	if len(c.notes) > 0 {
		readme += "\n" + render.SanitizeText(strings.Join(c.notes, "\n")) + "\n"
	}
	c.files["README.md"] = project.File{Data: []byte(readme)}
	c.files["summary.txt"] = project.File{Data: text.Bytes()}
	c.files["report.json"] = project.File{Data: data.Bytes()}
	return err
}
