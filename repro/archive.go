package repro

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing/fstest"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/packed"
	"github.com/rbisect/rbisect/internal/input/project"
)

var archiveSuffix = regexp.MustCompile(`(?i)\.(zip|tar|tgz|txz|tbz2?|(tar\.)?(gz|xz|bz2|zst))$`)

// An extractor reads an archive's files into memory, up to project.MaxBytes and project.MaxFiles.
type extractor struct {
	files          fstest.MapFS
	remainingBytes int64
}

// loadArchive reads archive into r.Files. It sets r.Dir as if the archive were extracted in its parent directory.
func loadArchive(r *Repro, archive string) error {
	e := &extractor{files: fstest.MapFS{}, remainingBytes: project.MaxBytes}
	stem := archiveSuffix.ReplaceAllString(filepath.Base(archive), "")
	if err := e.readArchive(archive, stem); err != nil && hint.ExtractFromError(err) == "" {
		return hint.WrapError(fmt.Errorf("%s cannot be unpacked: %w", r.Name, err),
			"check that the archive is complete; rbisect reads zip and tar, with gzip, bzip2, xz or zstd")
	} else if err != nil {
		return err
	}
	r.Files, r.Dir = e.files, filepath.Join(filepath.Dir(archive), stem)
	for depth := 0; ; depth++ {
		entries, err := fs.ReadDir(r.Files, ".")
		if err != nil || len(entries) != 1 || !entries[0].IsDir() {
			return err
		}
		if depth == 0 {
			r.Dir = filepath.Dir(r.Dir)
		}
		r.Dir = filepath.Join(r.Dir, entries[0].Name())
		if r.Files, err = fs.Sub(r.Files, entries[0].Name()); err != nil {
			return err
		}
	}
}

func (e *extractor) readArchive(archive, stem string) (err error) {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	stream := bufio.NewReader(file)
	if packed.HasMagic(stream, 0, "PK") {
		return e.readZip(archive)
	}
	decompressedStream, err := packed.DecompressStream(stream)
	if err != nil {
		return err
	}
	// remainingBytes excludes headers and skipped entries, which also take time to decompress.
	limitedReader := &io.LimitedReader{R: decompressedStream, N: 2 * project.MaxBytes}
	content := bufio.NewReader(limitedReader)
	if packed.HasMagic(content, 257, "ustar") || decompressedStream == io.Reader(stream) {
		err := e.readTar(tar.NewReader(content))
		if limitedReader.N > 0 {
			return err
		}
		return project.ErrTooLarge
	}
	return e.addFile(stem, 0o644, content) // one compressed file, such as kernel.ll.gz
}

func (e *extractor) readZip(archive string) (err error) {
	reader, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	for _, entry := range reader.File {
		content, err := entry.Open()
		if err != nil {
			return err
		}
		// Some Windows tools use backslashes as path separators.
		name := strings.ReplaceAll(entry.Name, `\`, "/")
		if err := errors.Join(e.addFile(name, entry.Mode(), content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (e *extractor) readTar(reader *tar.Reader) error {
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch linkTarget := e.files[path.Clean(header.Linkname)]; {
		case header.Typeflag == tar.TypeSymlink:
			err = e.addFile(header.Name, fs.ModeSymlink, strings.NewReader(header.Linkname))
		case header.Typeflag == tar.TypeLink && linkTarget != nil:
			err = e.addFile(header.Name, linkTarget.Mode, strings.NewReader(string(linkTarget.Data)))
		case header.Typeflag == tar.TypeReg:
			err = e.addFile(header.Name, header.FileInfo().Mode(), reader)
		}
		if err != nil {
			return err
		}
	}
}

func (e *extractor) addFile(name string, mode fs.FileMode, content io.Reader) error {
	cleanName := path.Clean(strings.TrimLeft(name, "/"))
	base := path.Base(cleanName)
	isMacOSMetadata := strings.HasPrefix(cleanName, "__MACOSX") || strings.HasPrefix(base, "._") || base == ".DS_Store"
	if mode.IsDir() || strings.HasSuffix(name, "/") || isMacOSMetadata {
		return nil
	}
	if !fs.ValidPath(cleanName) || cleanName == "." {
		return hint.New(fmt.Sprintf("the archive has a file named %q, which lies outside it", name),
			"recreate the archive from the directory that contains the entire repro")
	}
	data, err := io.ReadAll(io.LimitReader(content, e.remainingBytes+1))
	e.remainingBytes -= int64(len(data))
	if e.remainingBytes < 0 || len(e.files) >= project.MaxFiles {
		return project.ErrTooLarge
	}
	e.files[cleanName] = &fstest.MapFile{Data: data, Mode: mode & (fs.ModeSymlink | fs.ModePerm)}
	return err
}
