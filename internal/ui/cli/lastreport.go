package cli

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
)

// lastReportPaths returns the two locations of the last run's JSON: one in the cache directory, and one in the user's
// state directory for runs with --no-cache. A path is "" if its directory is undefined.
func (s *settings) lastReportPaths() (cachePath, statePath string) {
	const name = "last-report.json"
	if dir, err := s.cacheDir(); err == nil {
		cachePath = filepath.Join(dir, name)
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		statePath = filepath.Join(dir, "rbisect", name)
	} else if home, err := os.UserHomeDir(); err == nil {
		statePath = filepath.Join(home, ".local/state/rbisect", name)
	}
	return cachePath, statePath
}

// saveReports stores results for rbisect report and replay, and returns the command that prints them. If saving fails,
// it returns "" and the run continues.
func (h searchHandler) saveReports(results []result) (command string) {
	var text bytes.Buffer
	for _, r := range results {
		if r.printJSON(&text, false) != nil {
			return ""
		}
	}
	file, statePath := h.settings.lastReportPaths()
	noCache, _ := h.settings.parseBool("no-cache")
	if noCache {
		file = statePath
	}
	if file == "" || replaceFile(file, text.Bytes()) != nil {
		return ""
	}
	args := []string{"rbisect", "report"}
	for _, flag := range []string{"config", "cache-dir"} {
		if !noCache && h.settings.flags.Changed(flag) {
			args = append(args, "--"+flag, h.settings.getString(flag))
		}
	}
	return shell.JoinArgs(args)
}

// replaceFile atomically replaces path with content, so that concurrent runs never read a partial file.
func replaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "partial-report-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// findLastReport returns the path of the most recently saved report.
func (s *settings) findLastReport() (string, error) {
	var newestPath string
	var newestModTime time.Time
	cachePath, statePath := s.lastReportPaths()
	for _, file := range []string{cachePath, statePath} {
		if info, err := os.Stat(file); err == nil && info.ModTime().After(newestModTime) {
			newestPath, newestModTime = file, info.ModTime()
		}
	}
	if newestPath == "" {
		return "", hint.New("no run has saved a report yet",
			"run rbisect run first, or specify a file with the output of --json; a run with --cache-dir saves there")
	}
	return newestPath, nil
}
