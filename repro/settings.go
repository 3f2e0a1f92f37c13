package repro

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/strictyaml"
	"github.com/rbisect/rbisect/internal/input/project"
)

const (
	settingsFile    = "rbisect.yaml"
	settingsVersion = 1
)

// Settings configure the build of a repro and the search. Fields describes each one, as does docs/settings.md. With the
// zero value, rbisect detects every setting automatically. Build, Prepare, Run and Script are shell commands.
type Settings struct {
	Build string
	Axes  []string

	// Defines lists CMake options, each as NAME=VALUE. BuildDir is a configured build directory to read more options
	// from.
	Defines, Targets []string
	Preset, BuildDir string

	Toolchain  string
	Toolchains []string

	Library, Good, Bad, Prepare string

	// CompilerSource is the path or URL of a compiler's repository, and CompilerBuild the shell command that builds it.
	CompilerSource, CompilerGood, CompilerBad, CompilerBuild string

	Archs   []string
	Choices []Choice

	Run, ExpectStdout, Script   string
	BadAsm, BadIR, BadOutput    string // regular expressions that must not appear
	GoodAsm, GoodIR, GoodOutput string // regular expressions that must appear
	Flaky                       bool
	// Metric is a threshold that defines the failure, such as "spills>0". Kernel and MetricPattern are regular
	// expressions.
	Metric, Kernel, MetricPattern string

	// Fix, Patch and FixToolchain identify the candidate fix for bisect.Verify.
	Fix, Patch, FixToolchain string

	NoShortcuts, Reduce bool
	// CVise runs C-Vise on the output of the built-in reducer.
	CVise bool

	Timeout, PrepareTimeout, Budget time.Duration
	Jobs                            int
}

// Set parses value and stores it in the setting with the given name.
func (s *Settings) Set(name, value string) error {
	for _, field := range s.Fields() {
		if field.Name == name {
			return field.Set(value)
		}
	}
	return fmt.Errorf("there is no setting %q", name)
}

// misnamedSettings matches common misspellings of settingsFile, including suffixes that editors and browsers add.
var misnamedSettings = regexp.MustCompile(`(?i)^\.?rbisect( ?\(\d+\))?\.ya?ml(\.txt|\.ya?ml)?\s*$`)

func loadSettings(files fs.FS, dir string) (Settings, error) {
	var s Settings
	data, err := project.ReadPrefix(files, settingsFile, strictyaml.MaxBytes+1)
	if errors.Is(err, fs.ErrNotExist) {
		entries, _ := fs.ReadDir(files, ".")
		for _, entry := range entries {
			if misnamedSettings.MatchString(entry.Name()) {
				return s, hint.New(filepath.Join(dir, entry.Name())+" has the wrong name for a settings file",
					"rename it to "+settingsFile)
			}
		}
		return s, nil
	} else if err != nil {
		return s, err
	}
	fields := s.Fields()
	// hasUntrustedMarker reads the value of untrustedKey, so it is only validated here.
	decoders := map[string]strictyaml.Decoder{untrustedKey: strictyaml.NewScalarDecoder(new(bool), strictyaml.ParseBool)}
	for _, field := range fields {
		decoders[field.Name] = field.decodeValue
	}
	err = strictyaml.DecodeYAML(filepath.Join(dir, settingsFile), data,
		strictyaml.NewVersionedDecoder(settingsVersion, decoders))
	for _, field := range fields {
		if field.resolvePath != nil {
			field.resolvePath(dir)
		}
	}
	return s, err
}
