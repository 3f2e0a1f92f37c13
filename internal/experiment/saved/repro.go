package saved

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// ReproSettingsFile is the file of a reduced repro that starts with its header.
	ReproSettingsFile = "rbisect.yaml"
	reproMarker       = "# Written by rbisect reduce.\n"
	checksumPrefix    = "# Checksum: "
)

// ErrNoChecksum is the result of VerifyRepro for a repro of the first release, whose edits cannot be detected.
var ErrNoChecksum = errors.New("has a reduced repro with no checksum, which may have been edited")

// FormatReproSettings returns the content of a reduced repro's ReproSettingsFile: a header with a checksum of settings
// and sources, followed by settings. sources maps file names to their contents.
func FormatReproSettings(settings string, sources map[string]string) string {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%d:%s", len(settings), settings)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		_, _ = fmt.Fprintf(hash, "%d:%s%d:%s", len(name), name, len(sources[name]), sources[name])
	}
	return fmt.Sprintf("%s%s%.8x\n%s", reproMarker, checksumPrefix, hash.Sum(nil), settings)
}

// VerifyRepro returns nil if dir is missing, is empty, or contains exactly the files that a reduction wrote. Otherwise
// the error's message is a predicate whose subject is dir.
func VerifyRepro(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	content, _ := os.ReadFile(filepath.Join(dir, ReproSettingsFile))
	afterMarker, hasMarker := strings.CutPrefix(string(content), reproMarker)
	sources := map[string]string{}
	for _, entry := range entries {
		name := entry.Name()
		isReferenced := name == ReproSettingsFile || strings.Contains(afterMarker, name)
		if !hasMarker || !isReferenced || !entry.Type().IsRegular() {
			return fmt.Errorf("has %s, which rbisect reduce did not write", name)
		}
		source, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
		sources[name] = string(source)
	}
	delete(sources, ReproSettingsFile)
	checksumLine, settings, _ := strings.Cut(afterMarker, "\n")
	if !strings.HasPrefix(checksumLine, checksumPrefix) {
		return ErrNoChecksum
	}
	if FormatReproSettings(settings, sources) != string(content) {
		return errors.New("has been edited since rbisect reduce wrote it")
	}
	return nil
}
