package reduce

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

// A Search reduces one program.
type Search struct {
	Test Test
	// Workers is the number of tests that run concurrently.
	Workers int
	// TemporaryFlags lists groups of flags that speed up a build, or that reject invalid code that a reducer tends to
	// produce. Each group is added as soon as Test passes with it, and is removed at the end.
	TemporaryFlags [][]string
	// PostProcess, if set, receives the smallest program with its temporary flags, and returns a program that passes Test.
	PostProcess func(context.Context, Program) (Program, error)
	// ReportProgress, if set, is called with each smaller program.
	ReportProgress func(Program)
}

// Run reduces start, for which Test returned result, which must be interesting. On error, it returns the smallest
// program so far.
func (search Search) Run(ctx context.Context, start Program, result Result) (Program, error) {
	search.Workers = max(1, search.Workers)
	s := &reduction{
		Search: search, bestProgram: start, result: result,
		resultCache: map[[sha256.Size]byte]Result{}, rejectedKeys: map[string]bool{},
	}
	// A rejected candidate may succeed after other edits, so the search ends only after a round that retries all of
	// them without progress.
	for previousWeight := -1; previousWeight != s.bestProgram.computeWeight(); clear(s.rejectedKeys) {
		previousWeight = s.bestProgram.computeWeight()
		if err := s.runRound(ctx); err != nil {
			return s.bestProgram, err
		}
	}
	var err error
	if s.PostProcess != nil {
		s.bestProgram, err = s.PostProcess(ctx, s.bestProgram)
	}
	if err == nil {
		err = s.finalizeProgram(ctx)
	}
	return s.bestProgram, err
}

// A pass tries one kind of reduction.
type pass func(ctx context.Context) error

// runRound runs the passes from coarse to fine. After a fine pass makes progress, the coarse passes run again.
func (s *reduction) runRound(ctx context.Context) error {
	keepDiagnosed := s.forEachSource(s.keepDiagnosed)
	coarsePasses := []pass{
		s.dropFiles,
		keepDiagnosed,
		s.newEditPass(removeEmittedStatements, false),
		keepDiagnosed,
		s.forEachSource(s.keepReachable),
		s.newEditPass(removeDirectives, false),
		s.addTemporaryFlags,
		s.newEditPass(removeFunctionBodies, false),
		s.newEditPass(inlineLambdas, false),
		keepDiagnosed,
		s.newEditPass(unwrapNamespaces, false),
		s.forEachSource(s.dropItems),
		s.dropIRLines,
	}
	finePasses := []pass{func(ctx context.Context) error { return s.dropFlags(ctx, false) }, s.mergeFiles}
	for _, findEdits := range fineRewrites {
		finePasses = append(finePasses, s.newEditPass(findEdits, true))
	}
	weight := -1
	for _, next := range finePasses {
		for weight != s.bestProgram.computeWeight() {
			weight = s.bestProgram.computeWeight()
			for _, run := range coarsePasses {
				if err := run(ctx); err != nil {
					return err
				}
			}
		}
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *reduction) forEachSource(run func(ctx context.Context, file int) error) pass {
	return func(ctx context.Context) error {
		for i, file := range s.bestProgram.Files {
			if file.IsIR() {
				continue
			} else if err := run(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *reduction) parseFile(file int) *syntax.Source {
	return syntax.Parse(syntax.Lex(s.bestProgram.Files[file].Text))
}

// An editFinder lists the candidate edits of one kind in source.
type editFinder func(source *syntax.Source) []edit

func (s *reduction) newEditPass(findEdits editFinder, rarelySucceeds bool) pass {
	return s.forEachSource(func(ctx context.Context, file int) error {
		return s.minimizeEdits(ctx, file, findEdits, rarelySucceeds)
	})
}

func (s *reduction) minimizeEdits(ctx context.Context, file int, findEdits editFinder, rarelySucceeds bool) error {
	previousProgram, source := s.bestProgram, s.parseFile(file)
	edits := slices.DeleteFunc(findEdits(source), func(e edit) bool { return e.computeGain(source) <= 0 })
	return s.applyCandidates(ctx, candidateSet{
		count: len(edits), rarelySucceeds: rarelySucceeds,
		key: func(i int) string { return previousProgram.Files[file].Name + edits[i].makeKey(source) },
		applySelection: func(isSelected []bool) Program {
			return previousProgram.WithText(file, syntax.Format(applyEdits(source, filterBySelection(edits, isSelected, true))))
		},
	})
}

// dropItems removes declarations and statements, outermost first.
func (s *reduction) dropItems(ctx context.Context, file int) error {
	for depth, found := 0, true; found; depth++ {
		err := s.minimizeEdits(ctx, file, func(source *syntax.Source) []edit {
			edits := removeItemsAtDepth(source, depth)
			found = len(edits) > 0
			return edits
		}, false)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *reduction) dropFiles(ctx context.Context) error {
	previousProgram := s.bestProgram
	if len(previousProgram.Files) < 2 {
		return nil
	}
	return s.applyCandidates(ctx, candidateSet{
		count: len(previousProgram.Files), key: func(i int) string { return "file " + previousProgram.Files[i].Name },
		applySelection: func(isSelected []bool) Program {
			program := previousProgram
			program.Files = filterBySelection(previousProgram.Files, isSelected, false)
			return program
		},
	})
}

// mergeFiles concatenates adjacent files if the result still reproduces the failure.
func (s *reduction) mergeFiles(ctx context.Context) error {
	for i := len(s.bestProgram.Files) - 1; i > 0; i-- {
		a, b := s.bestProgram.Files[i-1], s.bestProgram.Files[i]
		mergedPrograms := []Program{s.bestProgram.WithText(i-1, a.Text+b.Text), s.bestProgram.WithText(i-1, b.Text+a.Text)}
		for j := range mergedPrograms {
			mergedPrograms[j].Files = slices.Delete(mergedPrograms[j].Files, i, i+1)
		}
		if _, err := s.tryInOrder(ctx, mergedPrograms...); err != nil {
			return err
		}
	}
	return nil
}

func (s *reduction) dropFlags(ctx context.Context, atEnd bool) error {
	previousProgram, flags := s.bestProgram, s.bestProgram.listOptionalFlags(atEnd)
	return s.applyCandidates(ctx, candidateSet{
		count: len(flags), key: func(i int) string { return "flag " + flags[i] },
		applySelection: func(isSelected []bool) Program {
			return previousProgram.withoutFlags(filterBySelection(flags, isSelected, true))
		},
	})
}

func (s *reduction) addTemporaryFlags(ctx context.Context) error {
	for _, group := range s.TemporaryFlags {
		// A rejected group is retried once the program's #include count changes or its line count halves.
		key := makeFlagGroupKey(group, s.bestProgram)
		if slices.Contains(s.bestProgram.TemporaryFlags, group[0]) || s.rejectedKeys[key] {
			continue
		}
		withTemporaryFlags := s.bestProgram
		withTemporaryFlags.TemporaryFlags, s.rejectedKeys[key] = slices.Concat(withTemporaryFlags.TemporaryFlags, group), true
		if _, err := s.tryInOrder(ctx, withTemporaryFlags); err != nil {
			return err
		}
	}
	return nil
}

func makeFlagGroupKey(group []string, p Program) string {
	includeCount := 0
	for _, file := range p.Files {
		includeCount += strings.Count(file.Text, "#include")
	}
	return fmt.Sprint("temporary flags ", group, includeCount, bits.Len(uint(p.CountLines())))
}

// finalizeProgram removes the temporary flags, and restores the GPU macros.
func (s *reduction) finalizeProgram(ctx context.Context) error {
	previousProgram := s.bestProgram
	err := s.applyCandidates(ctx, candidateSet{count: len(previousProgram.TemporaryFlags),
		applySelection: func(isSelected []bool) Program {
			program := previousProgram
			program.TemporaryFlags = filterBySelection(previousProgram.TemporaryFlags, isSelected, false)
			return program
		}})
	// Some flags were required only together with a temporary flag.
	if err = cmp.Or(err, s.dropFlags(ctx, true)); err != nil {
		return err
	}
	return s.newEditPass(restoreGPUMacros, false)(ctx)
}

// dropIRLines removes functions from LLVM IR, and then single lines. llvm-reduce is more effective if it is installed.
func (s *reduction) dropIRLines(ctx context.Context) error {
	for i, file := range s.bestProgram.Files {
		for _, pattern := range []*regexp.Regexp{irFunction, irLine} {
			if !file.IsIR() {
				break
			}
			previousProgram := s.bestProgram
			fragments := pattern.FindAllString(previousProgram.Files[i].Text, -1)
			err := s.applyCandidates(ctx, candidateSet{
				count: len(fragments), key: func(j int) string { return fragments[j] },
				applySelection: func(isSelected []bool) Program {
					return previousProgram.WithText(i, strings.Join(filterBySelection(fragments, isSelected, false), ""))
				},
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	irFunction = regexp.MustCompile(`(?m)^define .*\{\n(?s:.*?)^\}\n|.*\n`)
	irLine     = regexp.MustCompile(`.*\n`)
)
