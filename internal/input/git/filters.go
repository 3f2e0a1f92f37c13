package git

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A file in the working tree can differ from its blob: on checkout git applies smudge filters such as LFS's, line
// ending conversion, $Id$ expansion and encodings.

var (
	convertingAttribute = regexp.MustCompile(`(?m)^[^#\n]*\s(filter=|eol=crlf|ident\b|working-tree-encoding=)`)
	convertingConfig    = regexp.MustCompile(`(?mi)^core\.(autocrlf( true| yes| on| 1)?|eol crlf|attributesfile .+)$`)
)

// formatLFSStorageOption returns the option that prevents git-lfs from adding objects to the user's repository.
func (r *WorkingCopy) formatLFSStorageOption() string {
	return "lfs.storage=" + r.privateObjectDir + "-lfs"
}

// readConversionConfig reports whether configuration outside the tracked .gitattributes files may convert files.
func (r *WorkingCopy) readConversionConfig() bool {
	config, _ := r.runGit("config", "--get-regexp", `^core\.(autocrlf|eol|attributesfile)$`)
	configDir, _ := os.UserConfigDir()
	attributeFiles := []string{
		filepath.Join(r.alternateDirs[0], "../info/attributes"), filepath.Join(configDir, "git/attributes"),
	}
	return convertingConfig.MatchString(config) || slices.ContainsFunc(attributeFiles, func(file string) bool {
		text, _ := os.ReadFile(file)
		return convertingAttribute.Match(text)
	})
}

// writeAttributeIndex writes indexFile with the subset of names that a checkout of commit may convert, and the
// .gitattributes files that apply to them. It returns that subset.
func (r *WorkingCopy) writeAttributeIndex(indexFile, commit string, names []string) (candidates []string, err error) {
	var entries strings.Builder
	addEntry := func(name string, entry Entry) { fmt.Fprintf(&entries, "%s %s\t%s\x00", entry.Mode, entry.ID, name) }
	mayConvertByDir := map[string]bool{}
	var mayConvert func(dir string) bool
	mayConvert = func(dir string) bool {
		if result, isCached := mayConvertByDir[dir]; isCached {
			return result
		}
		mayConvertByDir[dir] = dir == "." && r.convertsByConfig() || dir != "." && mayConvert(path.Dir(dir))
		name := path.Join(dir, ".gitattributes")
		if entry, _ := r.LookupFile(commit, name); entry.ID != "" {
			addEntry(name, entry)
			hasAttribute, _ := r.attributeFiles.get(entry.ID, func() (bool, error) {
				text, err := r.Read(entry.ID)
				return convertingAttribute.Match(text), err
			})
			mayConvertByDir[dir] = mayConvertByDir[dir] || hasAttribute
		}
		return mayConvertByDir[dir]
	}
	for _, name := range names {
		if !mayConvert(path.Dir(name)) {
			continue
		}
		if entry, _ := r.LookupFile(commit, name); entry.Mode == File || entry.Mode == Executable {
			addEntry(name, entry)
			candidates = append(candidates, name)
		}
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	if err := errors.Join(os.RemoveAll(indexFile), os.MkdirAll(filepath.Dir(indexFile), 0o700)); err != nil {
		return nil, err
	}
	_, err = r.runWithIndex(indexFile, entries.String(), "update-index", "-z", "--index-info")
	return candidates, err
}

// CheckOutConverted writes to dir the subset of names that git may convert when it checks out commit, and returns that
// subset. Every other file has the content of its blob.
func (r *WorkingCopy) CheckOutConverted(dir, commit string, names []string) ([]string, error) {
	indexFile := dir + ".index"
	convertedFiles, err := r.writeAttributeIndex(indexFile, commit, names)
	if err == nil && len(convertedFiles) > 0 {
		_, err = r.runWithIndex(indexFile, strings.Join(convertedFiles, "\x00"),
			"checkout-index", "--force", "--prefix="+dir+"/", "-z", "--stdin")
	}
	return convertedFiles, err
}

// FindFiltered returns the first of names that has a filter attribute in commit, or "".
func (r *WorkingCopy) FindFiltered(commit string, names []string) (_ string, err error) {
	dir, err := os.MkdirTemp(filepath.Dir(r.privateObjectDir), "attributes")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	candidates, err := r.writeAttributeIndex(dir+"/index", commit, names)
	if err != nil || len(candidates) == 0 {
		return "", err
	}
	out, err := r.runWithIndex(dir+"/index", strings.Join(candidates, "\x00"),
		"check-attr", "--cached", "-z", "--stdin", "filter")
	for fields := range slices.Chunk(splitNUL(out), 3) { // the name, the attribute and its value
		if value := fields[len(fields)-1]; value != "unspecified" && value != "unset" {
			return fields[0], err
		}
	}
	return "", err
}
