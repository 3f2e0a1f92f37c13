package bundle

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/project"
)

var archiveSuffix = regexp.MustCompile(`(?i)\.(tar\.gz|tgz|zip)$`)

// CheckName returns an error unless the extension of file is that of a supported archive format.
func CheckName(file string) error {
	if !archiveSuffix.MatchString(file) {
		return hint.New(file+" does not have an archive extension", "end the name of --bundle with .tar.gz or .zip")
	}
	return nil
}

// deriveRootName returns the name of the root directory in the archive file.
func deriveRootName(file string) string {
	if stem := archiveSuffix.ReplaceAllString(filepath.Base(file), ""); strings.Trim(stem, ".") != "" {
		return stem
	}
	return "bundle"
}

func writeArchive(file string, files map[string]project.File) error {
	var archive bytes.Buffer
	write := writeTar
	if strings.EqualFold(filepath.Ext(file), ".zip") {
		write = writeZip
	}
	if err := write(&archive, files, time.Now().Truncate(time.Second)); err != nil {
		return err
	}
	return os.WriteFile(file, archive.Bytes(), 0o666)
}

func selectFileMode(file project.File) fs.FileMode {
	if file.Executable {
		return 0o755
	}
	return 0o644
}

func writeTar(w io.Writer, files map[string]project.File, now time.Time) error {
	gzipWriter := gzip.NewWriter(w)
	archive := tar.NewWriter(gzipWriter)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := files[name]
		header := &tar.Header{Name: name, Mode: int64(selectFileMode(file)), Size: int64(len(file.Data)), ModTime: now}
		if file.Link != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, file.Link
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		} else if _, err := archive.Write(file.Data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), gzipWriter.Close())
}

func writeZip(w io.Writer, files map[string]project.File, now time.Time) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, header := files[name], &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: now}
		header.SetMode(selectFileMode(file))
		if file.Link != "" {
			header.SetMode(fs.ModeSymlink | 0o777)
			file.Data = []byte(file.Link)
		}
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		} else if _, err := entry.Write(file.Data); err != nil {
			return err
		}
	}
	return archive.Close()
}
