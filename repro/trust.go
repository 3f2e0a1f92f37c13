package repro

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/strictyaml"
	"github.com/rbisect/rbisect/internal/input/project"
)

// untrustedKey is the key of rbisect.yaml that sets Repro.Untrusted. It has no flag, so it is not one of Settings.
const untrustedKey = "untrusted"

// legacyUntrustedComment is the only marker that the first release wrote.
var legacyUntrustedComment = regexp.MustCompile(`(?m)# From .*\. This repro is untrusted: run it with --sandbox\.`)

// hasUntrustedMarker reports whether the rbisect.yaml at the root of files marks its directory as untrusted.
func hasUntrustedMarker(files fs.FS) bool {
	data, _ := project.ReadPrefix(files, settingsFile, strictyaml.MaxBytes)
	var fields map[string]yaml.Node
	if err := yaml.Unmarshal(data, &fields); err != nil {
		return bytes.Contains(data, []byte(untrustedKey))
	}
	node, hasKey := fields[untrustedKey]
	if !hasKey {
		return legacyUntrustedComment.Match(data)
	}
	isUntrusted, err := strictyaml.ParseBool(node.Value)
	return isUntrusted || err != nil
}

// isInUntrustedDirectory reports whether the absolute path or any directory above it is marked as untrusted. A file or
// subdirectory of an untrusted repro has the same author, so its rbisect.yaml cannot override the marker.
func isInUntrustedDirectory(path string) bool {
	for dir := files.RealPath(path); ; dir = filepath.Dir(dir) {
		if hasUntrustedMarker(os.DirFS(dir)) {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
}
