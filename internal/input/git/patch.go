package git

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A PatchFile is a user's patch. Strip is the number of leading directories to remove from its paths, as in patch -p.
type PatchFile struct {
	Path  string
	Strip int
}

func (p PatchFile) runGitApply(ctx context.Context, dir string, options ...string) (string, error) {
	// Inside a checkout, git apply would silently skip the paths outside the current directory.
	env := []string{"GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	args := slices.Concat([]string{"apply", "-p" + strconv.Itoa(p.Strip)}, options, []string{p.Path})
	return runCommand(ctx, dir, env, args...)
}

// ListFiles lists the files that the patch reads or writes. dir is any directory outside a checkout.
func (p PatchFile) ListFiles(ctx context.Context, dir string) ([]string, error) {
	var names []string
	// A file that is renamed is listed by its new name only.
	for _, direction := range []string{"--no-reverse", "--reverse"} {
		out, err := p.runGitApply(ctx, dir, "--numstat", "-z", direction)
		if err != nil {
			out, err = p.runGitApply(ctx, dir, "--numstat", "-z", "--recount", direction)
		}
		if err != nil {
			return nil, err
		}
		for _, item := range splitNUL(out) {
			if fields := strings.SplitN(item, "\t", 3); len(fields) == 3 && !slices.Contains(names, fields[2]) {
				names = append(names, fields[2])
			}
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return !filepath.IsLocal(name) }) {
		return nil, errors.New("it names a file outside the directory that it applies to")
	}
	return names, nil
}

// ApplyToDir patches the files in dir. Web pages and email corrupt whitespace and line counts, so a retry ignores both.
func (p PatchFile) ApplyToDir(ctx context.Context, dir string) error {
	_, err := p.runGitApply(ctx, dir, "--whitespace=nowarn")
	if err != nil {
		_, lenientErr := p.runGitApply(ctx, dir, "--whitespace=nowarn", "--ignore-whitespace", "--recount", "--unidiff-zero")
		if lenientErr == nil {
			return nil
		}
	}
	return err
}
