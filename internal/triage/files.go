package triage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing/fstest"

	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/repro"
)

const (
	maxAttachments = 20
	settingsFile   = "rbisect.yaml"
	reproDirectory = "repro-of-the-issue"
)

// fetchAttachments returns the attached files, the settings of an archive's rbisect.yaml, and a note for each skipped
// attachment and for rejected settings.
func (tr *triager) fetchAttachments(ctx context.Context) (map[string]string, repro.Settings, []string) {
	var attachedSettings repro.Settings
	var notes []string
	files := map[string]string{}
	links, remainingBytes := slices.Compact(issue.FindAttachments(tr.Posts)), project.MaxBytes
	for _, link := range links[max(0, len(links)-maxAttachments):] {
		content, err := tr.FetchAttachment(ctx, link)
		extractedFiles := map[string]string{link.Name: string(content)}
		settings := attachedSettings
		if err == nil && link.IsArchive() {
			extractedFiles, settings, err = extractArchive(link.Name, content)
		}
		for _, text := range extractedFiles {
			remainingBytes -= len(text)
			if remainingBytes < 0 {
				err = project.ErrTooLarge
			}
		}
		if err != nil {
			notes = append(notes, fmt.Sprintf("The attachment %s was skipped: %v.", link.Name, err))
			continue
		}
		maps.Copy(files, extractedFiles)
		attachedSettings = settings
	}
	attachedSettings, rejectedSettings := filterSettings(attachedSettings)
	if len(rejectedSettings) > 0 {
		notes = append(notes, "An attached rbisect.yaml cannot set "+english.JoinOr(rejectedSettings)+".")
	}
	return files, attachedSettings, notes
}

// extractArchive returns the regular files of the archive in content. It skips symbolic links, which may point outside
// the archive.
func extractArchive(name string, content []byte) (files map[string]string, settings repro.Settings, err error) {
	tempDir, err := os.MkdirTemp("", "rbisect-attachment-")
	if err != nil {
		return nil, settings, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tempDir)) }()
	if err := os.WriteFile(filepath.Join(tempDir, name), content, 0o600); err != nil {
		return nil, settings, err
	}
	r, err := repro.Load(filepath.Join(tempDir, name))
	if err != nil {
		return nil, settings, errors.New(strings.ReplaceAll(err.Error(), tempDir+"/", ""))
	}
	files = map[string]string{}
	return files, r.Settings, fs.WalkDir(r.Files, ".", func(path string, entry fs.DirEntry, err error) error {
		isInGit := slices.Contains(strings.Split(path, "/"), ".git")
		if err != nil || !entry.Type().IsRegular() || path == settingsFile || isInGit {
			return err
		}
		data, err := fs.ReadFile(r.Files, path)
		files[project.TrimAttachmentSuffix(path)] = string(data)
		return err
	})
}

// filterSettings returns the settings in s that build the repro and classify its result, and describes the rejected
// ones.
func filterSettings(s repro.Settings) (allowedSettings repro.Settings, rejectedSettings []string) {
	allowedSettings = repro.Settings{
		Build: s.Build, Run: s.Run, Script: s.Script, ExpectStdout: s.ExpectStdout,
		Axes: s.Axes, Archs: s.Archs, Choices: s.Choices, Flaky: s.Flaky, Defines: s.Defines, Targets: s.Targets,
		BadAsm: s.BadAsm, BadIR: s.BadIR, BadOutput: s.BadOutput,
		GoodAsm: s.GoodAsm, GoodIR: s.GoodIR, GoodOutput: s.GoodOutput,
		Metric: s.Metric, Kernel: s.Kernel, MetricPattern: s.MetricPattern,
	}
	hasToolchainPath := strings.Contains(s.Toolchain, "/") ||
		slices.ContainsFunc(s.Toolchains, func(name string) bool { return strings.Contains(name, "/") })
	if !hasToolchainPath {
		allowedSettings.Toolchain, allowedSettings.Toolchains = s.Toolchain, s.Toolchains
	}
	for name, isSet := range map[string]bool{
		"a toolchain's path":            hasToolchainPath,
		"the library":                   isAnySet(s.Library, s.Good, s.Bad, s.Prepare),
		"a build directory or a preset": isAnySet(s.BuildDir, s.Preset),
		"a fix":                         isAnySet(s.Fix, s.Patch, s.FixToolchain),
		"limits": max(s.Timeout, s.PrepareTimeout, s.Budget) > 0 || s.Jobs > 0 || s.Reduce || s.CVise ||
			s.NoShortcuts,
	} {
		if isSet {
			rejectedSettings = append(rejectedSettings, name)
		}
	}
	slices.Sort(rejectedSettings)
	return allowedSettings, rejectedSettings
}

// assembleRepro returns a repro with in-memory files. If the library is local, the repro's directory is in its root.
func (tr *triager) assembleRepro(attachedSettings, userSettings repro.Settings) *repro.Repro {
	files := fstest.MapFS{}
	for name, text := range tr.draft.Files {
		if !isControlFile(name) {
			files[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
		}
	}
	r := &repro.Repro{Name: tr.Name, Dir: "/" + reproDirectory, Files: files, Settings: attachedSettings}
	r.Settings.Library = userSettings.Library
	if userSettings.Library != "" && !git.IsURL(userSettings.Library) {
		r.Dir, _ = filepath.Abs(filepath.Join(userSettings.Library, r.Dir))
	}
	if len(attachedSettings.Archs) == 0 {
		r.Settings.Archs = tr.listArchs()
	}
	return r
}

// isControlFile reports whether rbisect or git would read a saved file at name as configuration, outside the sandbox.
// A file called HEAD can make its directory a git repository.
func isControlFile(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(component string) bool {
		return component == ".git" || component == "HEAD" || component == settingsFile
	})
}

// makePortable removes the path of rbisect's library clone from report. If the issue's files were not saved, it adds a
// note on the directory that the commands require.
func (tr *triager) makePortable(report *bisect.Report) {
	if clone := report.Baseline.Library; git.IsURL(tr.baseRepro.Settings.Library) && clone != "" {
		for i := range report.Failures {
			report.Failures[i].Excerpt = strings.ReplaceAll(report.Failures[i].Excerpt, clone, "$LIBRARY")
		}
		report.Baseline.Library = ""
	}
	if out := tr.Options.OutDir; len(report.Failures) > 0 && (out == os.DevNull || out == "" && tr.Options.NoCache) {
		report.Notes = append(report.Notes, "The commands are for a directory that holds the issue's files. "+
			"rbisect triage --save writes those files to a directory.")
	}
}

// saveRepro writes the repro to tr.SaveDir, with s in an rbisect.yaml, so that rbisect run repeats the search.
func (tr *triager) saveRepro(s repro.Settings) error {
	if entries, _ := os.ReadDir(tr.SaveDir); len(entries) > 0 {
		return hint.New(tr.SaveDir+" is not empty", "give --save a new or empty directory")
	}
	fields := map[string]string{
		"build": s.Build, "run": s.Run, "script": s.Script, "expect-stdout": s.ExpectStdout,
		"toolchain": s.Toolchain, "archs": strings.Join(s.Archs, ","),
		"bad-asm": s.BadAsm, "bad-ir": s.BadIR, "bad-output": s.BadOutput,
		"good-asm": s.GoodAsm, "good-ir": s.GoodIR, "good-output": s.GoodOutput,
		"metric": s.Metric, "kernel": s.Kernel, "metric-pattern": s.MetricPattern,
	}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	settings, err := yaml.Marshal(fields)
	origin := strings.Join(strings.Fields(tr.Name), " ")
	header := "# From " + origin + ".\n" +
		"# rbisect builds this repro in the sandbox. To trust it, read every file and remove the next line.\n" +
		"untrusted: true\n"
	if len(fields) == 0 {
		settings = nil // "{}" cannot follow a key
	}
	return errors.Join(err, os.CopyFS(tr.SaveDir, tr.baseRepro.Files),
		os.WriteFile(filepath.Join(tr.SaveDir, settingsFile), append([]byte(header), settings...), 0o644))
}
