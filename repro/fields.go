package repro

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/base/strictyaml"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/metric"
)

// A FieldKind is the syntax of a setting's value. It determines the flag's type and the JSON Schema.
type FieldKind int

// The kinds of field.
const (
	KindScalar  FieldKind = iota
	KindBool              // a scalar whose flag takes no value
	KindList              // a sequence of scalars, or one string
	KindCommand           // a shell command, or a sequence of its arguments
	KindChoices           // a mapping from each choice's name to its options
)

// A FieldGroup selects settings by how the command line exposes them.
type FieldGroup int

// The groups of fields.
const (
	GroupSearch FieldGroup = iota // a flag and an environment variable of every command that searches
	GroupFix                      // a flag and an environment variable of rbisect verify
	GroupFile                     // a key of rbisect.yaml with no environment variable
)

// A Field describes one setting, and is bound to the corresponding field of a Settings value.
type Field struct {
	// Name is both the key in rbisect.yaml and the flag's name.
	Name string
	// Usage is the help text. Backquotes mark the name of the flag's argument.
	Usage string
	Kind  FieldKind
	// IsSet reports whether the bound field was non-zero when Settings.Fields was called.
	IsSet bool

	decodeValue strictyaml.Decoder
	// resolvePath makes a relative path in the bound field relative to dir. It is nil unless the setting is a path.
	resolvePath func(dir string)
}

// Set parses value and stores it in the bound field.
func (f Field) Set(value string) error {
	return f.decodeValue(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value})
}

// Fields returns the settings in groups, or all settings if groups is empty, bound to s.
func (s *Settings) Fields(groups ...FieldGroup) []Field {
	table := s.buildFieldTable()
	if len(groups) == 0 {
		return slices.Concat(table...)
	}
	var fields []Field
	for _, group := range groups {
		fields = append(fields, table[group]...)
	}
	return fields
}

// buildFieldTable returns the table of settings, indexed by FieldGroup and in the order of the help text. The YAML
// decoder, the flags, the JSON Schema and the template of rbisect init are all generated from it.
func (s *Settings) buildFieldTable() [][]Field {
	return [][]Field{
		GroupSearch: {
			newListField("axes", &s.Axes,
				"the `axes` to vary: opt, pass, toolchain, commit, arch, flags, compiler, or the name of "+
					"a choice or of a plugin's axis (default: all that apply)"),
			newTextField("toolchain", &s.Toolchain,
				"the `name` or path of the compiler release that fails, such as clang-19 "+
					"(default: the one that your build would select)"),
			newListField("toolchains", &s.Toolchains,
				"the `names` of the compiler releases to compare, a family such as gcc, "+
					"or a range such as rocm-5.7..rocm-6.4 (default: all installed releases of the failing compiler)"),
			newListField("archs", &s.Archs,
				"the `GPUs` to compare, such as gfx942 or MI300X "+
					"(default: the build's GPUs, and one of each common family)"),
			newRepositoryField("library", &s.Library,
				"the path or `URL` of the library, the git repository whose commits are searched "+
					"(default: the checkout that contains the repro)"),
			newTextField("good", &s.Good, "a `revision` of the library that works (default: rbisect searches for one)"),
			newTextField("bad", &s.Bad,
				"the `revision` of the library that fails (default: the working tree, with uncommitted changes)"),
			newCommandField("prepare", &s.Prepare,
				"a `command` to run in the library at each revision, before the build"),
			newRepositoryField("compiler-source", &s.CompilerSource,
				"the path or `URL` of the compiler's git repository, to search its commits"),
			newCommandField("compiler-build", &s.CompilerBuild,
				"a `command` that builds the compiler and installs it in $RBISECT_PREFIX "+
					"(default: only list the suspects)"),
			newTextField("compiler-good", &s.CompilerGood,
				"a `revision` of the compiler that works (default: that of the good release)"),
			newTextField("compiler-bad", &s.CompilerBad,
				"a `revision` of the compiler that fails (default: that of the bad release)"),
			newPathField("build-dir", &s.BuildDir,
				"the CMake build `directory` to take options from (default: the most recently used one)"),
			newTextField("preset", &s.Preset, "the `name` of the CMake preset to configure with"),
			newListField("target", &s.Targets, "the CMake `targets` to build (default: all)"),
			newCommandField("run", &s.Run,
				"a `command` that runs the built program; a non-zero exit or wrong output is the failure"),
			newTextField("expect-stdout", &s.ExpectStdout,
				"the `text` that the program should print, or a file that contains it "+
					"(default: what the -O0 build prints)"),
			newPatternField("bad-asm", &s.BadAsm, "fail if the assembly matches this `regexp`"),
			newPatternField("bad-ir", &s.BadIR,
				"fail if the LLVM IR matches this `regexp`; with --bad-asm, it only helps to find the pass"),
			newPatternField("bad-output", &s.BadOutput,
				"fail if the output of the build or the program matches this `regexp`"),
			newPatternField("good-asm", &s.GoodAsm, "fail unless the assembly matches this `regexp`"),
			newPatternField("good-ir", &s.GoodIR, "fail unless the LLVM IR matches this `regexp`"),
			newPatternField("good-output", &s.GoodOutput,
				"fail unless the output of the build or the program matches this `regexp`"),
			newMetricField("metric", &s.Metric,
				"fail if a metric is outside a `limit`, as in 'spills>0' or 'occupancy<4', or with a bare name, "+
					"if it is worse than at the good endpoint; the metrics are "+
					strings.Join(metric.ListNames(func(metric.Metric) bool { return true }), ", ")),
			newPatternField("kernel", &s.Kernel, "measure only the kernels that match this `regexp`"),
			newPatternField("metric-pattern", &s.MetricPattern,
				"for the metric printed, a `regexp` whose first group is the number that --run prints"),
			newCommandField("script", &s.Script,
				"a `command` whose exit code is the verdict: 0 is good, 1 to 124 bad, and 125 untestable"),
			newBoolField("flaky", &s.Flaky, "repeat each test, because the failure is nondeterministic"),
			newBoolField("reduce", &s.Reduce,
				"also reduce each failure to a few standalone lines, and include them in the report"),
			newBoolField("cvise", &s.CVise, "also run C-Vise on the reduced source, which takes several minutes"),
			newBoolField("no-shortcuts", &s.NoShortcuts,
				"run the full build from source at every step of the search, which is slower"),
			newDurationField("timeout", &s.Timeout, "the `time` limit for one build (default 5m)"),
			newDurationField("prepare-timeout", &s.PrepareTimeout,
				"the `time` limit for --prepare, and for a CMake project's first build "+
					"(default: --timeout if given, or else 2h)"),
			newDurationField("budget", &s.Budget, "the `time` limit for the entire run"),
			newCountField("jobs", &s.Jobs, "the `number` of builds to run concurrently (default: one for each core)"),
		},
		GroupFix: {
			newTextField("fix", &s.Fix,
				"the `revision` of the library that has the fix, or a range such as v1.0..main; "+
					"with --compiler-source, a revision of the compiler"),
			newPathField("patch", &s.Patch, "a patch `file` with the fix, for either the library or the repro"),
			newTextField("fix-toolchain", &s.FixToolchain, "the `name` or path of the toolchain that has the fix"),
		},
		GroupFile: {
			newCommandField("build", &s.Build,
				"the `command` that builds the repro (default: detected from its files)"),
			{
				Name: "define", Usage: "CMake options, each as NAME=VALUE", Kind: KindList, IsSet: len(s.Defines) > 0,
				decodeValue: strictyaml.NewSequenceDecoder(&s.Defines, func(define string) []string { return []string{define} }),
			},
			{
				Name: "choices", Kind: KindChoices, IsSet: len(s.Choices) > 0, decodeValue: newChoicesDecoder(&s.Choices),
				Usage: "a choice is a set of options for rbisect to compare. The failing build uses the first option",
			},
		},
	}
}

func newTextField(name string, target *string, usage string) Field {
	return Field{Name: name, Usage: usage, IsSet: *target != "", decodeValue: strictyaml.NewStringDecoder(target)}
}

func newListField(name string, target *[]string, usage string) Field {
	return Field{
		Name: name, Usage: usage, Kind: KindList, IsSet: len(*target) > 0, decodeValue: strictyaml.NewListDecoder(target),
	}
}

func newBoolField(name string, target *bool, usage string) Field {
	decodeValue := strictyaml.NewScalarDecoder(target, strictyaml.ParseBool)
	return Field{Name: name, Usage: usage, Kind: KindBool, IsSet: *target, decodeValue: decodeValue}
}

func newCountField(name string, target *int, usage string) Field {
	return Field{Name: name, Usage: usage, IsSet: *target != 0, decodeValue: strictyaml.NewCountDecoder(target)}
}

func newDurationField(name string, target *time.Duration, usage string) Field {
	decodeValue := strictyaml.NewScalarDecoder(target, strictyaml.ParseDuration)
	return Field{Name: name, Usage: usage, IsSet: *target != 0, decodeValue: decodeValue}
}

func newPathField(name string, target *string, usage string) Field {
	field := newTextField(name, target, usage)
	field.resolvePath = func(dir string) {
		if *target != "" && !filepath.IsAbs(*target) {
			*target = filepath.Join(dir, *target)
		}
	}
	return field
}

// newRepositoryField returns a field whose value is a path or a git URL.
func newRepositoryField(name string, target *string, usage string) Field {
	field := newPathField(name, target, usage)
	resolvePath := field.resolvePath
	field.resolvePath = func(dir string) {
		if !git.IsURL(*target) {
			resolvePath(dir)
		}
	}
	return field
}

func newCommandField(name string, target *string, usage string) Field {
	decodeValue := func(node *yaml.Node) error {
		if node.Kind == yaml.SequenceNode {
			var args []string
			err := strictyaml.NewListDecoder(&args)(node)
			*target = shell.JoinArgs(args)
			return err
		}
		if err := strictyaml.NewStringDecoder(target)(node); err != nil {
			return err
		}
		*target = strings.TrimSpace(*target)
		if _, err := shell.ParseCommand(*target); err != nil {
			message := "this is not a valid shell command: " + err.Error()
			return strictyaml.NewError(node, message, "check its quotes and brackets")
		}
		return nil
	}
	return Field{Name: name, Usage: usage, Kind: KindCommand, IsSet: *target != "", decodeValue: decodeValue}
}

func newPatternField(name string, target *string, usage string) Field {
	return newValidatedField(name, target, usage, func(pattern string) error {
		if _, err := regexp.Compile(pattern); err != nil {
			return hint.WrapError(err, "patterns have RE2's syntax; to match a literal bracket, put a backslash before it")
		}
		return nil
	})
}

func newMetricField(name string, target *string, usage string) Field {
	return newValidatedField(name, target, usage, func(limit string) error {
		_, err := metric.Parse(limit)
		return err
	})
}

// newValidatedField returns a text field that rejects a non-empty value for which validateValue returns an error.
func newValidatedField(name string, target *string, usage string, validateValue func(string) error) Field {
	field := newTextField(name, target, usage)
	field.decodeValue = func(node *yaml.Node) error {
		if err := strictyaml.NewStringDecoder(target)(node); err != nil || *target == "" {
			return err
		}
		if err := validateValue(*target); err != nil {
			return strictyaml.NewError(node, err.Error(), hint.ExtractFromError(err))
		}
		return nil
	}
	return field
}
