// Package repro loads a reproduction of a compiler failure from a directory, a single file or an archive.
package repro

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/input/recipe"
)

// A Repro is a directory of source files and its search settings.
type Repro struct {
	// Name is the path that was passed to Load.
	Name string
	// Dir is the absolute path of the directory. Relative paths that leave the repro are resolved against it.
	Dir string
	// Files is the directory's content.
	Files fs.FS
	// Main is the name in Files of a single-file repro, or "" if the repro is the entire directory.
	Main string
	// Settings come from the repro's rbisect.yaml.
	Settings Settings
	// Untrusted is set if the rbisect.yaml of the repro, or of a directory that contains it, marks it as untrusted.
	Untrusted bool
}

// Load reads the directory, file or archive at path.
func Load(path string) (*Repro, error) {
	absPath, info, err := statPath(path)
	if err != nil {
		return nil, err
	}
	r := &Repro{Name: path, Dir: absPath}
	sourceDir := findCMakeSourceDir(absPath)
	switch {
	case sourceDir != "":
		r.Dir, r.Files = sourceDir, os.DirFS(sourceDir)
	case info.IsDir():
		r.Files = os.DirFS(absPath)
	case archiveSuffix.MatchString(absPath):
		if err := loadArchive(r, absPath); err != nil {
			return nil, err
		}
	default:
		r.Dir, r.Main = filepath.Dir(absPath), findMainFile(absPath)
		r.Files = os.DirFS(r.Dir)
	}
	if recipe.IsBuildDefinition(r.Main) || misnamedSettings.MatchString(r.Main) {
		r.Main = ""
	}
	r.Untrusted = hasUntrustedMarker(r.Files) || isInUntrustedDirectory(absPath) || isInUntrustedDirectory(r.Dir)
	if r.Main == "" {
		r.Settings, err = loadSettings(r.Files, r.Dir)
	}
	if sourceDir != "" {
		r.Settings.BuildDir = absPath
	}
	return r, err
}

// findCMakeSourceDir returns the source directory if dir is an out-of-source CMake build directory, or else "".
func findCMakeSourceDir(dir string) string {
	buildDir, err := cmake.OpenDirectory(dir)
	if _, statErr := os.Stat(filepath.Join(dir, "CMakeLists.txt")); err != nil || statErr == nil {
		return ""
	}
	return buildDir.Cache.SourceDir()
}

// findMainFile returns a file's base name. For the source of a clang crash reproducer, it returns the reproducer's
// script.
func findMainFile(file string) string {
	workingName := project.TrimAttachmentSuffix(file)
	script := strings.TrimSuffix(workingName, filepath.Ext(workingName)) + ".sh"
	for _, name := range []string{script, script + ".txt"} {
		text, _ := project.ReadPrefix(os.DirFS(filepath.Dir(name)), filepath.Base(name), 100)
		if bytes.Contains(text, []byte("# Crash reproducer for")) {
			return filepath.Base(name)
		}
	}
	return filepath.Base(file)
}

func statPath(path string) (string, fs.FileInfo, error) {
	absPath, err := filepath.Abs(path)
	if err != nil {
		return "", nil, err
	}
	info, err := os.Stat(absPath)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, hint.New(fmt.Sprintf("%s does not exist", path),
			"name the repro's directory or source file, and put a build command after --")
	}
	return absPath, info, err
}

// Find returns path if it is a repro, or else the repros in the directories beneath it.
func Find(path string) ([]string, error) {
	_, info, err := statPath(path)
	if err != nil || !info.IsDir() || findCMakeSourceDir(path) != "" {
		return []string{path}, err
	}
	var repros, archives []string
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && !entry.IsDir() && archiveSuffix.MatchString(name):
			archives = append(archives, filepath.Join(path, name))
			return nil
		case err != nil || !entry.IsDir():
			return err
		case name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return fs.SkipDir
		case !isRepro(filepath.Join(path, name)):
			return nil
		case name == ".":
			repros = append(repros, path)
		default:
			repros = append(repros, filepath.Join(path, name))
		}
		return fs.SkipDir
	})
	if len(repros) == 0 {
		repros = archives
	}
	if err == nil && len(repros) == 0 {
		err = hint.New(fmt.Sprintf("there is no repro in %s", path), recipe.ReproFormatHint)
	}
	return repros, err
}

func isRepro(dir string) bool {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() && (misnamedSettings.MatchString(entry.Name()) || recipe.IsBuildable(entry.Name())) {
			return true
		}
	}
	return false
}
