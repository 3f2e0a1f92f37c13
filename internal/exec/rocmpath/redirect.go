// Package rocmpath ensures that a build reads all ROCm files from the release under test.
//
// Builds hard-code one installation, usually /opt/rocm, in commands, environment variables and scripts. A [Redirector]
// rewrites those paths, and [FindForeignFile] detects the files that a build still read from the wrong installation.
package rocmpath

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
)

// standardRoot matches the installation directories of AMD's and TheRock's packages, whether or not they exist.
var standardRoot = regexp.MustCompile(`^(/opt/rocm(-\d[\w.+~-]*)?(/core(-\d[\w.]*)?)?|/.*/_rocm_sdk_(core|devel))(/|$)`)

// FindRoot returns the root of the ROCm installation that contains the absolute path, or "".
func FindRoot(path string) string {
	byName := ""
	if match := standardRoot.FindStringSubmatch(path); match != nil {
		byName = match[1]
	}
	for dir := path; len(dir) > len(byName); dir = dir[:strings.LastIndexByte(dir, '/')] {
		if _, err := os.Stat(dir + "/.info/version"); err == nil && filepath.Clean(dir) == dir && dir != "/usr" {
			return dir
		}
	}
	return byName
}

// absolutePath matches a path at the start of an argument, a list entry, a shell default value or a flag value.
var absolutePath = regexp.MustCompile(`(?:^|[\s"'=:;,(<>|&\[{` + "`" + `])(?:-[A-Za-z-]*)?((?:/[\w.+@~-]+)+)`)

// installPrefix matches the text that precedes a build's installation directory.
var installPrefix = regexp.MustCompile(`(INSTALL_PREFIX(:PATH)?|--(install-)?prefix|\bPREFIX|\bDESTINATION)[\s"'=?:]*$`)

// FindRoots returns the ROCm installations that texts, which are commands or environment variables, refer to.
func FindRoots(texts ...string) []string {
	var roots []string
	for _, match := range absolutePath.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		if root := FindRoot(match[1]); root != "" {
			roots = append(roots, root)
		}
	}
	return roots
}

// A Redirector rewrites the paths of every ROCm installation to the directory To. The zero value is a no-op.
type Redirector struct {
	To string
	// ExcludedDirs lists the directories whose paths are not rewritten.
	ExcludedDirs []string
}

// RedirectPaths rewrites the ROCm paths in text. It skips installation prefixes, so that a build never writes into a
// release that the user did not specify.
func (r Redirector) RedirectPaths(text string) string {
	if r.To == "" {
		return text
	}
	var out strings.Builder
	offset := 0
	for _, match := range absolutePath.FindAllStringSubmatchIndex(text, -1) {
		start, end := match[2], match[3]
		if slices.ContainsFunc(r.ExcludedDirs, func(dir string) bool { return files.ContainsPath(dir, text[start:end]) }) {
			continue
		}
		root := FindRoot(text[start:end])
		hasVariableSuffix := start+len(root) == end && strings.HasPrefix(text[end:], "$") // as in /opt/rocm${SUFFIX}
		if root != "" && !hasVariableSuffix && !installPrefix.MatchString(text[max(0, start-40):start]) {
			out.WriteString(text[offset:start] + r.To)
			offset = start + len(root)
		}
	}
	return out.String() + text[offset:]
}
