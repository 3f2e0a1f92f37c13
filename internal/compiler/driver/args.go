// Package driver implements what gcc and clang share: their option syntax, the messages of the linkers that they start,
// and the rules that attribute a problem to the machine or to the command line.
package driver

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An Option is a flag with its separate value, if it has one, or an input file.
type Option []string

func (o Option) String() string { return strings.Join(o, " ") }

// IsInput reports whether the option is a file to compile or link.
func (o Option) IsInput() bool { return o[0] == "-" || !strings.HasPrefix(o[0], "-") }

// Value returns the value of o if its flag is one of names. The value is the next argument, or follows "=".
func (o Option) Value(names ...string) (string, bool) {
	for _, name := range names {
		if o[0] == name && len(o) == 2 {
			return o[1], true
		} else if value, ok := strings.CutPrefix(o[0], name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Language returns the value of -x.
func (o Option) Language() (string, bool) {
	if value, ok := o.Value("-x"); ok {
		return value, true
	}
	return strings.CutPrefix(o[0], "-x")
}

var levelFlag = regexp.MustCompile(`^-O(\d|s|z|g|fast)?$`)

// ParseLevel returns the optimization level that flag sets, such as "O2", or "".
func ParseLevel(flag string) string {
	if flag == "-O" {
		return "O1"
	} else if levelFlag.MatchString(flag) {
		return flag[1:]
	}
	return ""
}

// ListLevels returns the levels to compare for a command whose level is baselineLevel, which may be "".
func ListLevels(baselineLevel string) []string {
	levels := []string{"O0", "O1", "O2", "O3", "Os"}
	if baselineLevel != "" && !slices.Contains(levels, baselineLevel) {
		return append(levels, baselineLevel)
	}
	return levels
}

// NewSet returns the set of the tokens in list, which are separated by white space.
func NewSet(list string) map[string]bool {
	members := map[string]bool{}
	for token := range strings.FieldsSeq(list) {
		members[token] = true
	}
	return members
}

// takesValue holds the flags of gcc, clang and the LLVM tools whose value is the next argument.
var takesValue = NewSet(`-o -x -I -D -U -L -l -B -F -T -u -z -e -MF -MT -MQ -MJ -include -imacros -include-pch -isystem
	-iquote -idirafter -isysroot -iprefix -iwithprefix -iwithprefixbefore -ivfsoverlay -cxx-isystem -c-isystem --sysroot
	-target -arch -mllvm -Xclang -Xlinker -Xassembler -Xpreprocessor -Xoffload-linker -Xopenmp-target -Xcuda-ptxas
	-rpath --param --config -resource-dir -dependency-file -serialize-diagnostics -triple -aux-triple -target-cpu
	-aux-target-cpu -target-feature -aux-target-feature -target-abi -tune-cpu -main-file-name -mrelocation-model
	-pic-level -mthread-model -internal-isystem -internal-externc-isystem -internal-iframework -ferror-limit
	-fmessage-length -mlink-builtin-bitcode -mlink-bitcode-file -fcuda-include-gpubinary -stack-protector
	-stack-protector-buffer-size -fvisibility -dumpdir -header-include-file -mfloat-abi -fdebug-compilation-dir
	-target-linker-version -mcpu -march -mtriple -mattr -passes -filetype -load -load-pass-plugin -fdiagnostics-format
	-aux-info -dumpbase -dumpbase-ext -imultiarch -imultilib -specs -wrapper`)

// Args are the arguments of one command. A method that edits them returns a copy.
type Args []string

// Options groups each flag with its value.
func (a Args) Options() []Option {
	var options []Option
	for len(a) > 0 {
		n := 1
		if takesValue[a[0]] || strings.HasPrefix(a[0], "-Xarch_") {
			n = 2
		}
		// "-Xclang -mllvm -Xclang -flag" is parsed as a single Option.
		if len(a) >= 4 && a[0] == "-Xclang" && a[2] == "-Xclang" && takesValue[a[1]] {
			n = 4
		}
		n = min(n, len(a))
		options, a = append(options, Option(a[:n:n])), a[n:]
	}
	return options
}

// Values returns the values of the flags in names.
func (a Args) Values(names ...string) []string {
	var values []string
	for _, option := range a.Options() {
		if value, ok := option.Value(names...); ok {
			values = append(values, value)
		}
	}
	return values
}

// LastValue returns the last value of the flags in names, or "".
func (a Args) LastValue(names ...string) string {
	if values := a.Values(names...); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Has reports whether a contains one of flags.
func (a Args) Has(flags ...string) bool {
	return slices.ContainsFunc(a.Options(), func(o Option) bool { return slices.Contains(flags, o[0]) })
}

// WithArgs returns a copy of a with args appended.
func (a Args) WithArgs(args ...string) Args { return slices.Concat(a, args) }

// WithoutOptions returns a copy of a without the options for which match returns true.
func (a Args) WithoutOptions(match func(Option) bool) Args {
	return Args(slices.Concat(slices.DeleteFunc(a.Options(), match)...))
}

// WithoutFlags returns a copy of a without the flags in names and their values.
func (a Args) WithoutFlags(names ...string) Args {
	return a.WithoutOptions(func(o Option) bool {
		name, _, _ := strings.Cut(o[0], "=")
		return slices.Contains(names, name)
	})
}

// WithOnlyInput returns a copy of a without the inputs whose base name differs from that of file.
func (a Args) WithOnlyInput(file string) Args {
	return a.WithoutOptions(func(o Option) bool { return o.IsInput() && filepath.Base(o[0]) != filepath.Base(file) })
}

// MakeRuleFlags are the flags that make a compiler write a dependency file in addition to its output.
var MakeRuleFlags = []string{"-MD", "-MMD", "-MP", "-MT", "-MQ", "-MF"}

// Inputs returns the files to compile or link.
func (a Args) Inputs() []string {
	var inputs []string
	for _, option := range a.Options() {
		if option.IsInput() {
			inputs = append(inputs, option[0])
		}
	}
	return inputs
}

// Sources returns the inputs that are compiled, not only assembled or linked. isSource classifies the inputs to which
// no -x applies.
func (a Args) Sources(isSource func(file string) bool) []string {
	var sources []string
	language := "none"
	for _, option := range a.Options() {
		if value, ok := option.Language(); ok {
			language = value
		} else if option.IsInput() && (language == "none" && isSource(option[0]) ||
			language != "none" && !strings.HasPrefix(language, "assembler")) {
			sources = append(sources, option[0])
		}
	}
	return sources
}

// StopsBeforeLink reports whether a has a flag that prevents linking in every driver.
func (a Args) StopsBeforeLink() bool { return a.Has("-c", "-S", "-E", "-M", "-MM", "-fsyntax-only") }

// structuralFlags select the kind and the path of the output. The flags axis never drops one, since that would be a
// different build.
var structuralFlags = NewSet(`-cc1 -c -S -E -o -x -MD -MMD -MP -MF -MT -MQ -emit-obj -triple -mtriple -filetype
	-main-file-name --cuda-device-only --offload-device-only --hip-link`)

// Flags returns each distinct option, except for inputs, structuralFlags and those for which hasSeparateAxis is true.
func (a Args) Flags(hasSeparateAxis func(Option) bool) []string {
	var flags []string
	for _, option := range a.Options() {
		if !option.isStructural() && !hasSeparateAxis(option) && !slices.Contains(flags, option.String()) {
			flags = append(flags, option.String())
		}
	}
	return flags
}

func (o Option) isStructural() bool {
	name, _, _ := strings.Cut(strings.Replace(o[0], "--mtriple", "-mtriple", 1), "=")
	_, isLanguage := o.Language()
	return o.IsInput() || structuralFlags[name] || isLanguage
}
