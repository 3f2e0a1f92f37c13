package cmake

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// A cache does not record which entries the user set. Two configure runs find them, neither of which may take a branch
// that the user's configuration did not:
//
//  1. Run 1 sets all settable entries, and traces the declared defaults, which GuessUserEntries compares with.
//  2. Run 2 sets only the guessed entries. FindUserEntries adds the entries that differ from the user's cache.

// toolchainProgram matches the programs that CMake locates next to the compiler. The toolchain under test supplies
// them.
var toolchainProgram = regexp.MustCompile(`^CMAKE_((C|CXX|HIP|ASM)_COMPILER|\w+_COMPILER_(AR|RANLIB|CLANG_SCAN_DEPS)|` +
	`AR|RANLIB|LINKER|MT|NM|STRIP|OBJCOPY|OBJDUMP|READELF|ADDR2LINE|DLLTOOL|TAPI|MAKE_PROGRAM|SUPPRESS_REGENERATION)$`)

// ListSettableEntries returns the entries that the user may have set.
func (c Cache) ListSettableEntries() []Entry {
	return slices.DeleteFunc(slices.Clone(c), func(entry Entry) bool {
		isInBuildDir := c.buildDir() != c.SourceDir() && strings.HasPrefix(entry.Value+"/", c.buildDir()+"/")
		return entry.Type == "INTERNAL" || entry.Type == "STATIC" || toolchainProgram.MatchString(entry.Name) ||
			isInBuildDir && !isNeededToConfigure(entry) || strings.HasSuffix(entry.Value, "-NOTFOUND")
	})
}

var neededToConfigure = regexp.MustCompile(`^(CMAKE_(TOOLCHAIN_FILE|PREFIX_PATH|\w+_ARCHITECTURES)|(AMD)?GPU_TARGETS)$`)

func isNeededToConfigure(entry Entry) bool {
	return neededToConfigure.MatchString(entry.Name) && entry.Value != ""
}

// Declarations maps the name of each cache variable that a project declares to its default value.
type Declarations map[string]string

// DeclarationPattern is an extended regular expression for the lines of a trace that ParseDeclarations needs.
const DeclarationPattern = `"cmd":"(option|OPTION)"|"CACHE"`

// ParseDeclarations parses the output of cmake --trace-expand --trace-format=json-v1.
func ParseDeclarations(trace string) Declarations {
	declarations := Declarations{}
	for line := range strings.Lines(trace) {
		var call struct {
			Command string   `json:"cmd"`
			Args    []string `json:"args"`
		}
		if json.Unmarshal([]byte(line), &call) != nil || len(call.Args) < 2 {
			continue
		}
		name, cacheIndex := call.Args[0], slices.Index(call.Args, "CACHE")
		_, isDeclared := declarations[name]
		switch command := strings.ToLower(call.Command); {
		case command == "option" && !isDeclared:
			declarations[name] = strings.Join(call.Args[2:], "")
		case command == "set" && cacheIndex > 0 && (!isDeclared || call.Args[len(call.Args)-1] == "FORCE"):
			declarations[name] = strings.Join(call.Args[1:cacheIndex], ";")
		}
	}
	return declarations
}

var falseConstant = regexp.MustCompile(`(?i)^(0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND|)$`)

// GuessUserEntries returns the entries that differ from their declared defaults, and the undeclared entries that
// find_package cannot have set.
func (c Cache) GuessUserEntries(declarations Declarations) []Entry {
	return slices.DeleteFunc(c.ListSettableEntries(), func(entry Entry) bool {
		defaultValue, isDeclared := declarations[entry.Name]
		switch {
		case isNeededToConfigure(entry):
			return false
		case !isDeclared || strings.HasSuffix(defaultValue, "NOTFOUND"):
			return !entry.FromCommandLine && (entry.Type != "BOOL" || strings.HasPrefix(entry.Name, "CMAKE_"))
		case entry.Type == "BOOL":
			return falseConstant.MatchString(defaultValue) == falseConstant.MatchString(entry.Value)
		}
		return entry.Type == "PATH" || entry.Type == "FILEPATH" || defaultValue == entry.Value
	})
}

// rocmRoot matches a ROCm installation directory, and its substitute in the builds that rbisect runs.
var rocmRoot = regexp.MustCompile(`[^;\s]*/rocm(-\d[^/;\s]*)?`)

// normalizeValue removes the build, source and ROCm directories from value, so that equal configurations compare equal.
func (c Cache) normalizeValue(value string) string {
	for _, dir := range []string{c.buildDir(), c.SourceDir()} {
		if dir != "" {
			value = strings.ReplaceAll(value, dir, "")
		}
	}
	return rocmRoot.ReplaceAllString(value, "")
}

// FindUserEntries returns the entries that the user set. otherCache is the cache that results from configuring the
// project with the entries in guessedEntries.
func (c Cache) FindUserEntries(guessedEntries []Entry, otherCache Cache) []Entry {
	return slices.DeleteFunc(c.ListSettableEntries(), func(entry Entry) bool {
		otherEntry, isInOther := otherCache.findEntry(entry.Name)
		switch {
		case slices.Contains(guessedEntries, entry):
			return false
		case !isInOther:
			return entry.Value == ""
		case entry.Type == "BOOL":
			return falseConstant.MatchString(entry.Value) == falseConstant.MatchString(otherEntry.Value)
		}
		return c.normalizeValue(entry.Value) == otherCache.normalizeValue(otherEntry.Value)
	})
}

var downloadOption = regexp.MustCompile(`(?i)^-D[^=]*(DOWNLOAD|FETCH)`)

// ControlsDownload reports whether the cmake argument arg is named like an option that enables or disables a download.
func ControlsDownload(arg string) bool { return downloadOption.MatchString(arg) }
