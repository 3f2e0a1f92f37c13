package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/experiment/saved"
	"github.com/rbisect/rbisect/internal/reduce"
	"github.com/rbisect/rbisect/plugins"
)

// reproSettings is the subset of rbisect.yaml that a reduced repro needs.
type reproSettings struct {
	Version      int    `yaml:"version"`
	Untrusted    bool   `yaml:"untrusted,omitempty"`
	Toolchain    string `yaml:"toolchain"`
	Build        string `yaml:"build"`
	Run          string `yaml:"run,omitempty"`
	ExpectStdout string `yaml:"expect-stdout,omitempty"`
	BadAsm       string `yaml:"bad-asm,omitempty"`
	GoodAsm      string `yaml:"good-asm,omitempty"`
	BadIR        string `yaml:"bad-ir,omitempty"`
	GoodIR       string `yaml:"good-ir,omitempty"`
	BadOutput    string `yaml:"bad-output,omitempty"`
	GoodOutput   string `yaml:"good-output,omitempty"`
	Metric       string `yaml:"metric,omitempty"`
	Kernel       string `yaml:"kernel,omitempty"`
}

func (r *reduction) buildRepro(program reduce.Program) *Repro {
	repro := &Repro{Lines: program.CountLines(), Notes: r.notes}
	sources := map[string]string{}
	for _, file := range program.Files {
		sources[file.Name] = file.Text
		repro.Files = append(repro.Files, File{file.Name, file.Text})
	}
	var commands []string
	for _, argv := range listBuildCommands(program) {
		for i, arg := range argv {
			argv[i] = r.runner.ExpandPlaceholders(arg)
		}
		commands = append(commands, shell.JoinArgs(argv))
	}
	repro.Build = strings.Join(commands, " && ")
	for _, point := range r.checker.goodChanges {
		repro.GoodWith = append(repro.GoodWith, cmp.Or(point.Toolchain, "-"+point.Level))
	}
	text, _ := yaml.Marshal(r.buildSettings(repro.Build)) // marshaling scalar fields cannot fail
	repro.Files = append(repro.Files, File{saved.ReproSettingsFile, saved.FormatReproSettings(string(text), sources)})
	return repro
}

// buildSettings returns settings with only the symptom of the reduced failure, so that the repro reports no other
// failure.
func (r *reduction) buildSettings(build string) reproSettings {
	userSettings := r.runner.Workspace().Settings
	s := reproSettings{Version: 1, Toolchain: r.runner.Baseline().Toolchain.Name, Build: build, Run: r.checker.runCommand}
	s.Untrusted = r.runner.Workspace().Untrusted
	if strings.Contains(userSettings.Toolchain, "/") {
		s.Toolchain = r.runner.Baseline().Toolchain.Root
	}
	switch kind, isMissing := r.trialCase.Kind, r.trialCase.Missing; {
	case kind == plugins.KindRun && userSettings.ExpectStdout != "":
		s.ExpectStdout = r.runner.Baseline().ExpectedRun.Text
	case kind == plugins.KindMetric:
		metric := r.runner.Baseline().Metric
		s.Metric = metric.Name + metric.Operator() + strconv.FormatFloat(metric.Threshold, 'f', -1, 64)
		s.Kernel = userSettings.Kernel
	case kind == plugins.KindAsm && isMissing:
		s.GoodAsm = userSettings.GoodAsm
	case kind == plugins.KindAsm:
		s.BadAsm, s.BadIR = userSettings.BadAsm, userSettings.BadIR
	case kind == plugins.KindIR && isMissing:
		s.GoodIR = userSettings.GoodIR
	case kind == plugins.KindIR:
		s.BadIR = userSettings.BadIR
	case kind == plugins.KindOutput && isMissing:
		s.GoodOutput = userSettings.GoodOutput
	case kind == plugins.KindOutput:
		s.BadOutput = userSettings.BadOutput
	}
	return s
}

// CheckDirectory returns an error if writing a repro to dir would delete a file that the user created or modified.
func CheckDirectory(dir string) error {
	if err := saved.VerifyRepro(dir); err != nil {
		return hint.WrapError(fmt.Errorf("%s %w", dir, err), "move or delete "+dir+", or name another directory with --out")
	}
	return nil
}

// Write replaces dir with the files of the repro. It fails if CheckDirectory rejects dir.
func (r *Repro) Write(dir string) error {
	if err := CheckDirectory(dir); err != nil {
		return err
	}
	err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o750))
	for _, file := range r.Files {
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, file.Name), []byte(file.Text), 0o666))
	}
	return err
}
