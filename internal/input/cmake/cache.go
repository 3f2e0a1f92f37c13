// Package cmake parses the contents of a CMake build directory: the cache, and the Make or Ninja rules.
package cmake

import (
	"regexp"
	"slices"
	"strings"
)

// CacheFile is the name of the file that identifies a build directory.
const CacheFile = "CMakeCache.txt"

// An Entry is one variable of a cache.
type Entry struct {
	Name, Type, Value string
	// FromCommandLine is true if the help comment attributes the entry to -D. A declaration may replace that comment.
	FromCommandLine bool
}

// FormatOption returns the -D argument that sets e.
func (e Entry) FormatOption() string { return "-D" + e.Name + "=" + e.Value }

// A Cache is the content of a CacheFile.
type Cache []Entry

var cacheLine = regexp.MustCompile(`^(?:"([^"]*)"|([^#/:=][^:=]*)):(\w+)=(.*)$`)

func parseEntry(line string) (Entry, bool) {
	match := cacheLine.FindStringSubmatch(strings.TrimRight(line, " \t\r\n"))
	if match == nil {
		return Entry{}, false
	}
	value := match[4]
	if len(value) > 1 && value[0] == '\'' && value[len(value)-1] == '\'' {
		value = value[1 : len(value)-1] // CMake quotes a value that ends in a space
	}
	return Entry{Name: match[1] + match[2], Type: match[3], Value: value}, true
}

// ParseCache parses the text of a CacheFile.
func ParseCache(text string) Cache {
	var cache Cache
	previousLine := ""
	for line := range strings.Lines(text) {
		if entry, ok := parseEntry(line); ok {
			entry.FromCommandLine = strings.HasPrefix(previousLine, "//No help, variable specified on the command line")
			cache = append(cache, entry)
		}
		previousLine = line
	}
	return cache
}

func (c Cache) findEntry(name string) (Entry, bool) {
	if i := slices.IndexFunc(c, func(e Entry) bool { return e.Name == name }); i >= 0 {
		return c[i], true
	}
	return Entry{}, false
}

// Value returns the value of the variable name, or "".
func (c Cache) Value(name string) string {
	entry, _ := c.findEntry(name)
	return entry.Value
}

// SourceDir returns the directory of the top-level CMakeLists.txt.
func (c Cache) SourceDir() string { return c.Value("CMAKE_HOME_DIRECTORY") }

func (c Cache) buildDir() string { return c.Value("CMAKE_CACHEFILE_DIR") }

// FilterCompilerEntries keeps only the results of compiler detection in the text of a CacheFile. With that cache, CMake
// configures a project as it would in an empty directory, but skips compiler identification.
func FilterCompilerEntries(text string) string {
	var filteredText strings.Builder
	for line := range strings.Lines(text) {
		entry, _ := parseEntry(line)
		isDetected := entry.Type == "FILEPATH" || strings.HasSuffix(entry.Name, "_ARCHITECTURES") ||
			entry.Type == "INTERNAL" && !strings.HasSuffix(entry.Name, "-ADVANCED") &&
				!strings.HasPrefix(entry.Name, "CMAKE_HAVE_")
		if strings.HasPrefix(entry.Name, "CMAKE_") && isDetected {
			filteredText.WriteString(line)
		}
	}
	return filteredText.String()
}

var compilerIndependentOption = regexp.MustCompile(
	`^-DCMAKE_(BUILD_TYPE|PREFIX_PATH|INSTALL_PREFIX|\w+_(LAUNCHER|STANDARD)|EXPORT_COMPILE_COMMANDS)[:=]`)

// AffectsCompilers reports whether the cmake argument arg may change the entries that FilterCompilerEntries keeps.
func AffectsCompilers(arg string) bool {
	return !strings.HasPrefix(arg, "-D") ||
		strings.HasPrefix(arg, "-DCMAKE_") && !compilerIndependentOption.MatchString(arg)
}
