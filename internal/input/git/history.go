package git

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A History resolves revisions and queries the commit graph.
type History struct {
	*TreeStore
	mainBranches func() ([]Branch, error)
	queries      queryCache
}

// Parents lists the parents of commit, first parent first. A boundary commit of a shallow clone has none.
func (r *History) Parents(commit string) ([]string, error) {
	return r.runCachedQuery(historyQuery{Kind: "parents", Commits: []string{commit}}, func() ([]string, error) {
		out, err := r.runGit("rev-list", "--parents", "--max-count=1", commit, "--")
		if err != nil {
			return nil, err
		} else if out == "" {
			return nil, fmt.Errorf("%s is not a commit", commit)
		}
		return strings.Fields(out)[1:], nil
	})
}

// Path returns a chain of commits from base to tip, oldest first, that follows first parents where possible. base is an
// ancestor of tip, or "" for the root commit.
func (r *History) Path(base, tip string) ([]string, error) {
	if chain := r.queries.findChain(base, tip); chain != nil {
		return chain, nil
	}
	chain, err := r.runCachedQuery(historyQuery{Kind: "path", Commits: []string{base, tip}}, func() ([]string, error) {
		return r.readPath(base, tip)
	})
	if err == nil && len(chain) == 0 {
		return nil, errors.New(base + " is not an ancestor of " + tip)
	}
	r.queries.recordChain(chain)
	return chain, err
}

// readPath returns no commits if base is not an ancestor of tip. Unlike an error, that result can be cached.
func (r *History) readPath(base, tip string) ([]string, error) {
	if base == "" {
		out, err := r.runGit("rev-list", "--first-parent", "--reverse", tip, "--")
		return strings.Fields(out), err
	}
	out, err := r.runGit("rev-list", "--parents", "--ancestry-path", tip, "^"+base, "--")
	if err != nil {
		return nil, err
	}
	parents := map[string]string{base: ""}
	for line := range strings.Lines(out) {
		commit, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		parents[commit] = rest
	}
	path := []string{tip}
	for commit := tip; commit != base; path = append(path, commit) {
		candidates := strings.Fields(parents[commit])
		i := slices.IndexFunc(candidates, func(parent string) bool { _, onPath := parents[parent]; return onPath })
		if i < 0 {
			return nil, nil
		}
		commit = candidates[i]
	}
	slices.Reverse(path)
	return path, nil
}

// MergeBase returns a best common ancestor of a and b, or "".
func (r *History) MergeBase(a, b string) (string, error) {
	if r.queries.findChain(a, b) != nil {
		return a, nil
	} else if r.queries.findChain(b, a) != nil {
		return b, nil
	}
	return r.runCachedQuery(historyQuery{Kind: "merge-base", Commits: []string{a, b}}, func() (string, error) {
		out, err := r.runGit("merge-base", a, b)
		if exitErr, ok := errors.AsType[*exec.ExitError](err); ok && exitErr.ExitCode() == 1 {
			return "", nil
		}
		return strings.TrimSpace(out), err
	})
}

// Between lists the commits of base..tip, newest first.
func (r *History) Between(base, tip string) ([]string, error) {
	return r.runCachedQuery(historyQuery{Kind: "between", Commits: []string{base, tip}}, func() ([]string, error) {
		out, err := r.runGit("rev-list", "--topo-order", tip, "^"+base, "--")
		return strings.Fields(out), err
	})
}

// FindSubmodule returns the path of the outermost submodule that contains file in commit, or "".
func (r *TreeStore) FindSubmodule(commit, file string) string {
	for i := range len(file) {
		if file[i] == '/' {
			if entry, _ := r.LookupEntry(commit, file[:i]); entry.Mode == Submodule {
				return file[:i]
			}
		}
	}
	return ""
}

// HasFileInHistory reports whether any ancestor of commit has a file whose base name is name. It does not search
// submodules.
func (r *History) HasFileInHistory(commit, name string) (bool, error) {
	out, err := r.runGit("--no-literal-pathspecs", "rev-list", "--max-count=1", "--full-history",
		commit, "--", name, "*/"+name)
	return out != "", err
}

// ListUnfetchedSubmodules lists the paths of commit's submodules, at any depth, whose commits have not been fetched.
func (r *TreeStore) ListUnfetchedSubmodules(commit string) []string {
	var paths []string
	var visitDir func(dirPath string, dir Entry)
	visitDir = func(dirPath string, dir Entry) {
		children, _ := r.ListChildren(dir)
		if dir.Mode == Submodule && len(children) == 0 && dirPath != "" {
			paths = append(paths, dirPath)
		}
		for _, child := range children {
			if child.IsDir() {
				visitDir(path.Join(dirPath, child.Name), child)
			}
		}
	}
	if modules, _ := r.LookupEntry(commit, ".gitmodules"); modules.ID != "" {
		visitDir("", NewRootEntry(commit))
	}
	return paths
}

// BlameLine returns the commit in base..tip that last changed the given line of file, or "". base may be "".
func (r *History) BlameLine(base, tip, file string, line int) string {
	q := historyQuery{Kind: "blame", Commits: []string{base, tip}, Details: [][]string{{file, strconv.Itoa(line)}}}
	commit, _ := r.runCachedQuery(q, func() (string, error) {
		revisionRange := strings.TrimPrefix(base+".."+tip, "..")
		out, err := r.runGit("blame", "--porcelain", "--root", "--no-textconv", "--ignore-revs-file=",
			fmt.Sprintf("-L%d,%d", line, line), revisionRange, "--", file)
		if commit, _, _ := strings.Cut(out, " "); !strings.Contains(out, "\nboundary\n") {
			return commit, err
		}
		return "", err
	})
	return commit
}

// A LogEntry is a commit with its subject and the files that it changes.
type LogEntry struct {
	Commit, Subject string
	Files           []string
}

// ListLogEntries lists the commits of base..tip except merges, newest first.
func (r *History) ListLogEntries(base, tip string) ([]LogEntry, error) {
	out, err := r.runGit("log", "--no-merges", "--no-renames", "--no-show-signature", "--no-relative", "--name-only",
		"--format=%x00%H %s", tip, "^"+base, "--")
	var entries []LogEntry
	for _, item := range splitNUL(out) {
		lines := strings.FieldsFunc(item, func(r rune) bool { return r == '\n' })
		commit, subject, _ := strings.Cut(lines[0], " ")
		entries = append(entries, LogEntry{commit, subject, lines[1:]})
	}
	return entries, err
}

// GrepFiles maps each of texts to the files of commit that contain it. It reads only the files that match pathspecs.
func (r *History) GrepFiles(commit string, texts, pathspecs []string) (map[string][]string, error) {
	if len(texts) == 0 {
		return map[string][]string{}, nil
	}
	args := []string{"--no-literal-pathspecs", "grep", "-F", "-I", "-z", "--no-color", "--no-line-number", "--no-column"}
	for _, text := range texts {
		args = append(args, "-e", text)
	}
	cmd := newCommand(r.ctx, r.commandDir, r.env, slices.Concat(args, []string{commit, "--"}, pathspecs)...)
	// A partial clone would download every file of the commit, one at a time.
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=none")
	out, err := readOutput(r.ctx, cmd, "grep")
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok && exitErr.ExitCode() == 1 {
		err = nil // git grep found no match
	}
	found := map[string][]string{}
	for line := range strings.Lines(out) {
		file, content, _ := strings.Cut(strings.TrimPrefix(line, commit+":"), "\x00")
		for _, text := range texts {
			if strings.Contains(content, text) && !slices.Contains(found[text], file) {
				found[text] = append(found[text], file)
			}
		}
	}
	return found, err
}

// HasProjectHistory reports whether at least three commits change dir, as for a project in a monorepo. A committed
// repro has only one or two.
func HasProjectHistory(ctx context.Context, dir string) bool {
	commits, _ := runCommand(ctx, dir, nil, "rev-list", "--max-count=3", "HEAD", "--", ".")
	return len(strings.Fields(commits)) == 3
}
