package recipe

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// A databaseEntry is one command of a JSON compilation database.
type databaseEntry struct {
	Directory, File, Command string
	Arguments                []string
}

// addDatabase adds a step for each command of compile_commands.json.
func (d *detector) addDatabase() error {
	file, _ := d.findFile(databaseFile)
	var entries []databaseEntry
	const formatHint = "it must be a list of objects, each with a directory, a file, and a command or arguments"
	if err := json.Unmarshal(file.Data, &entries); err != nil {
		return hint.WrapError(fmt.Errorf("%s: %w", databaseFile, err), formatHint)
	} else if len(entries) == 0 {
		return hint.New(databaseFile+" has no commands", formatHint)
	}
	relocation := project.Mirror{
		Mappings: []project.PathMapping{{Original: d.findOriginalDir(entries), Copy: probe.ReproDir}},
	}
	for i, e := range entries {
		args := e.Arguments
		if len(args) == 0 {
			var err error
			if args, err = shell.ParseCommand(e.Command); err != nil || e.Command == "" {
				return hint.New(fmt.Sprintf("%s: entry %d has no usable command", databaseFile, i+1), formatHint)
			}
		}
		if slices.Contains([]string{"ccache", "sccache"}, path.Base(args[0])) && len(args) > 1 {
			args = args[1:]
		}
		d.commands = append(d.commands, shell.JoinArgs(args))
		step := probe.Step{Role: probe.Build, Dir: relocation.RedirectPaths(e.Directory), Independent: true}
		for _, arg := range args {
			step.Args = append(step.Args, relocation.RedirectPaths(arg))
		}
		if family.IdentifyTool(args[0]).Name != "" && path.IsAbs(args[0]) && d.mirror.RedirectPaths(args[0]) == args[0] {
			step.Args[0] = path.Base(args[0])
		}
		if path.IsAbs(step.Dir) {
			step.Dir = d.mirror.RedirectPaths(step.Dir)
		} else if !strings.HasPrefix(step.Dir, probe.ReproDir) {
			step.Dir = probe.ReproDir + "/" + step.Dir
		}
		if path.IsAbs(step.Dir) {
			step.Dir = probe.ScratchDir // the directory is outside the repro, and a build must not write there
		}
		d.Steps = append(d.Steps, step)
	}
	d.DetectedBuild = "built with the commands of " + databaseFile
	return nil
}

// findOriginalDir returns the path that the repro directory had when the database was generated. It finds the longest
// suffix of a source path that is a repro file.
func (d *detector) findOriginalDir(entries []databaseEntry) string {
	for _, e := range entries {
		source := e.File
		if !path.IsAbs(source) {
			source = path.Join(e.Directory, source)
		}
		if _, err := os.Stat(source); err == nil && d.project.Library != nil &&
			files.ContainsPath(d.project.Library.Dir, source) && !files.ContainsPath(d.project.OriginalReproDir, source) {
			continue
		}
		for offset := 1; offset < len(source) && path.IsAbs(source); offset++ {
			if source[offset] == '/' && d.hasFile(source[offset+1:]) {
				return filepath.Clean(source[:offset])
			}
		}
	}
	return ""
}
