package files

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
)

// ContainsPath reports whether path is dir or a descendant of dir. Both must be clean.
func ContainsPath(dir, path string) bool {
	suffix, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (suffix == "" || suffix[0] == filepath.Separator || dir == "/")
}

// RealPath resolves the symbolic links in the longest prefix of path that exists.
func RealPath(path string) string {
	resolvedPath, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path && path != "" {
		return filepath.Join(RealPath(filepath.Dir(path)), filepath.Base(path))
	} else if err != nil || path == "" {
		return path
	}
	return resolvedPath
}
