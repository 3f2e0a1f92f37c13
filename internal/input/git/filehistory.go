package git

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/pool"

	"github.com/rbisect/rbisect/internal/base/lines"
)

// A FileCommit is a commit that ListFileCommits found, with the requested files that the commit changes.
type FileCommit struct {
	Commit string
	Files  []string
	// Texts lists the texts that SearchChangedLines found in the changed lines.
	Texts []string
}

// ListFileCommits lists the commits after base, on the path to tip, that change any of files, newest first. A file
// inside a submodule is reported as the submodule's path.
func (r *History) ListFileCommits(base, tip string, files []string) ([]FileCommit, error) {
	paths := r.listOuterPaths(tip, files)
	q := historyQuery{Kind: "touching", Commits: []string{base, tip}, Details: [][]string{paths}}
	return r.runCachedQuery(q, func() ([]FileCommit, error) {
		chain, err := r.Path(base, tip)
		if err != nil || len(paths) == 0 || len(chain) < 2 {
			return nil, err
		}
		batchResults, err := iter.MapErr(splitIntoBatches(listPairs(chain)), func(pairs *[]commitPair) ([]FileCommit, error) {
			out, err := readOutput(r.ctx, r.newDiffCommand(*pairs, paths, "-z"), "diff-tree")
			return parseTouches(out), err
		})
		return slices.Concat(batchResults...), err
	})
}

func parseTouches(rawDiff string) (touches []FileCommit) {
	for items := splitNUL(rawDiff); len(items) > 0; items = items[1:] {
		if !strings.HasPrefix(items[0], ":") {
			touches = append(touches, FileCommit{Commit: strings.TrimSpace(items[0])})
			continue
		}
		items = items[1:] // the path follows the status
		if len(touches) > 0 && len(items) > 0 {
			touches[len(touches)-1].Files = append(touches[len(touches)-1].Files, items[0])
		}
	}
	return touches
}

// listOuterPaths returns files sorted and deduplicated, with each file in a submodule replaced by the submodule's path.
func (r *History) listOuterPaths(commit string, files []string) []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = cmp.Or(r.FindSubmodule(commit, file), file)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// A commitPair is a commit and its predecessor in a chain.
type commitPair struct{ commit, parent string }

// listPairs returns the adjacent pairs of chain, newest first.
func listPairs(chain []string) (pairs []commitPair) {
	for i := len(chain) - 1; i > 0; i-- {
		pairs = append(pairs, commitPair{chain[i], chain[i-1]})
	}
	return pairs
}

// pairsPerProcess is the minimum batch size that justifies another git process.
const pairsPerProcess = 300

// splitIntoBatches divides pairs among the CPUs, because git diff-tree is single-threaded.
func splitIntoBatches(pairs []commitPair) [][]commitPair {
	return slices.Collect(slices.Chunk(pairs, max(pairsPerProcess, 1+len(pairs)/runtime.GOMAXPROCS(0))))
}

// newDiffCommand returns the command that compares each of pairs. With explicit pairs, diff-tree walks no history.
func (r *History) newDiffCommand(pairs []commitPair, paths []string, format string) *exec.Cmd {
	var input strings.Builder
	for _, p := range pairs {
		input.WriteString(p.commit + " " + p.parent + "\n")
	}
	args := []string{"diff-tree", "--stdin", "-r", "--no-renames", "--ignore-submodules=none", format, "--"}
	cmd := newCommand(r.ctx, r.commandDir, r.env, append(args, paths...)...)
	cmd.Stdin = strings.NewReader(input.String())
	return cmd
}

// SearchChangedLines is like ListFileCommits, and also finds which of texts occur in the lines that each commit adds
// to or removes from files. A text does not match part of a longer identifier.
func (r *History) SearchChangedLines(base, tip string, files, texts []string) ([]FileCommit, error) {
	paths := r.listOuterPaths(tip, files)
	q := historyQuery{Kind: "mentioning", Commits: []string{base, tip}, Details: [][]string{paths, texts}}
	return r.runCachedQuery(q, func() ([]FileCommit, error) {
		touches, err := r.ListFileCommits(base, tip, files)
		if err != nil || len(touches) == 0 || len(texts) == 0 {
			return touches, err
		}
		chain, err := r.Path(base, tip)
		if err != nil {
			return nil, err
		}
		byCommit := map[string]*FileCommit{}
		for i := range touches {
			byCommit[touches[i].Commit] = &touches[i]
		}
		changedPairs := slices.DeleteFunc(listPairs(chain), func(p commitPair) bool { return byCommit[p.commit] == nil })
		readers := pool.New().WithErrors().WithFirstError()
		for _, pairs := range splitIntoBatches(changedPairs) {
			cmd := r.newDiffCommand(pairs, paths, "-U0")
			cmd.Stdout = &lines.Writer{Line: (&patchReader{texts: texts, byCommit: byCommit}).parseLine}
			readers.Go(cmd.Run)
		}
		if err := readers.Wait(); err != nil {
			return nil, cmp.Or(context.Cause(r.ctx), fmt.Errorf("git diff-tree: %w", err))
		}
		return touches, nil
	})
}

// A patchReader parses the patches of many commits, and sets Texts in each commit's FileCommit.
type patchReader struct {
	texts    []string
	byCommit map[string]*FileCommit
	current  *FileCommit
	inHunk   bool
}

func (p *patchReader) parseLine(line []byte) {
	switch {
	case bytes.HasPrefix(line, []byte("@@")):
		p.inHunk = true
	case bytes.HasPrefix(line, []byte("diff ")):
		p.inHunk = false
	case p.byCommit[string(line)] != nil:
		p.current, p.inHunk = p.byCommit[string(line)], false
	case p.current != nil && p.inHunk && len(line) > 0 && (line[0] == '+' || line[0] == '-'):
		changedLine := string(line[1:])
		for _, text := range p.texts {
			if containsToken(changedLine, text) && !slices.Contains(p.current.Texts, text) {
				p.current.Texts = append(p.current.Texts, text)
			}
		}
	}
}

// containsToken reports whether line contains text with no letter, digit or underscore on either side.
func containsToken(line, text string) bool {
	isIdentifierByte := func(offset int) bool {
		if offset < 0 || offset >= len(line) {
			return false
		}
		c := line[offset]
		return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
	}
	for from := 0; text != ""; from++ {
		offset := strings.Index(line[from:], text)
		if offset < 0 {
			break
		}
		from += offset
		if !isIdentifierByte(from-1) && !isIdentifierByte(from+len(text)) {
			return true
		}
	}
	return false
}
