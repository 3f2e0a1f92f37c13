package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/repro"
)

// A searchHandler implements rbisect run, reduce and verify.
type searchHandler struct{ *app }

func newRunCommand(h searchHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run PATH [-- BUILD...]",
		Short: "Find what makes a build fail",
		Long: `Find what makes a build fail.

When the build of a CMake project has failed, type "rbisect run ." in the project. rbisect repeats the build with your
options, and then varies one factor at a time: the commit, the compiler release, the optimization level, the flags,
the GPU target and the compiler's passes. Each of these is called an axis.

PATH can also be a repro (a directory, source file or archive that shows the failure), or a directory of repros. rbisect
detects how to build it, unless you give the build command after --.

Exit codes:
  0  the failure was reproduced and searched
  1  the failure does not reproduce
  2  the input is invalid, or a build dependency is missing
  3  the run stopped early`,
		Example: `  rbisect run .                                       # a CMake project whose build has failed
  rbisect run repro/                                  # a directory with a Makefile, a script or sources
  rbisect run repro/ --good v1.2 -- hipcc -c t.hip    # a custom build command, and a revision that worked
  rbisect run wrong.c --run ./a.out --axes opt,pass   # a program that gives a wrong result`,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := h.searchRepros(cmd, args, bisect.Run)
			return err
		},
	}
	addOutputFlags(cmd.Flags())
	addSearchFlags(cmd.Flags())
	addTrustFlag(cmd.Flags())
	return cmd
}

type searchFunc func(context.Context, *repro.Repro, bisect.Options) (*bisect.Report, error)

// A result is one repro's report, or the error that prevented it.
type result struct {
	path   string
	report *bisect.Report
	err    error
}

func (r result) isSkipped() bool { return errors.Is(r.err, bisect.ErrNoCompiler) }

func (r result) exitCode() int {
	switch {
	case r.err != nil:
		return exitError
	case r.report.Status == bisect.Stopped:
		return exitStopped
	case r.report.Status == bisect.Reproduced || r.report.Status == bisect.Fixed:
		return exitSuccess
	}
	return exitNegative
}

// splitArgs returns the repro's path, and the build command that follows "--". The path may have a default.
func splitArgs(cmd *cobra.Command, args []string, defaultPaths ...string) (path, build string, err error) {
	paths := args
	if dashIndex := cmd.ArgsLenAtDash(); dashIndex >= 0 {
		paths, build = args[:dashIndex], shell.JoinArgs(args[dashIndex:])
		if len(args[dashIndex:]) == 1 {
			build = args[dashIndex] // a quoted shell command
		}
	}
	if len(paths) == 0 {
		paths = defaultPaths
	}
	if len(paths) != 1 {
		return "", "", hint.New(fmt.Sprintf("%s takes one repro, not %d", cmd.CommandPath(), len(paths)),
			"name the repro's directory or file, and put any build command after --")
	}
	return paths[0], build, nil
}

// searchRepros calls runSearch for the repro in args, or for each repro in that directory, and prints the reports.
func (h searchHandler) searchRepros(cmd *cobra.Command, args []string, runSearch searchFunc) ([]result, error) {
	path, build, err := splitArgs(cmd, args)
	if err != nil {
		return nil, err
	}
	options, o, err := h.parseSearchOptions(cmd.Context())
	if err != nil {
		return nil, err
	}
	paths := []string{path}
	if build == "" && h.settings.getString("script") == "" {
		if paths, err = repro.Find(path); err != nil {
			return nil, err
		}
	}

	isBatch := len(paths) > 1 || paths[0] != path
	var results []result
	for _, path := range paths {
		r := result{path: path}
		r.report, r.err = h.searchRepro(cmd.Context(), path, build, options, runSearch)
		r.err = h.redactor.RedactError(r.err)
		results = append(results, r)
		if r.err != nil && !isBatch {
			return results, r.err
		}
		if err := h.publishResult(results, o, isBatch); err != nil {
			return results, err
		}
		if !r.isSkipped() {
			h.exitCode = max(h.exitCode, r.exitCode())
		}
		if cmd.Context().Err() != nil {
			break
		}
	}
	return results, errors.Join(o.writeHTML(results), h.reportSkipped(results, isBatch))
}

func (h searchHandler) searchRepro(
	ctx context.Context, path, build string, options bisect.Options, runSearch searchFunc,
) (*bisect.Report, error) {
	r, err := repro.Load(path)
	if err != nil {
		return nil, err
	}
	if err := h.settings.newConfigureFunc(build)(&r.Settings); err != nil {
		return nil, err
	}
	isQuiet, _ := h.settings.parseBool("quiet")
	options, stopProgress := h.attachProgress(options, isQuiet)
	defer stopProgress()
	return runSearch(ctx, r, options)
}

// parseSearchOptions validates every search setting, so that an invalid value is reported before any build.
func (h searchHandler) parseSearchOptions(ctx context.Context) (bisect.Options, outputOptions, error) {
	options, optionsErr := h.settings.buildOptions()
	o, outputErr := h.settings.parseOutputOptions()
	_, quietErr := h.settings.parseBool("quiet")
	assumeYes, yesErr := h.settings.parseBool("yes")
	options.Confirm, options.OnBundle = h.newConfirmFunc(ctx, assumeYes), h.onBundle
	if options.OutDir == "" && (!options.NoCache || h.settings.getString("bundle") != "") {
		options.OutDir = h.settings.prepareDefaultOutDir()
	}
	return options, o, errors.Join(optionsErr, outputErr, quietErr, yesErr, h.settings.applyTo(&repro.Settings{}))
}

// reportSkipped lists the skipped repros of a batch. It returns an error if all of results were skipped.
func (h searchHandler) reportSkipped(results []result, isBatch bool) error {
	var skippedRepros []string
	for _, r := range results {
		if r.isSkipped() {
			skippedRepros = append(skippedRepros, r.path)
		}
	}
	switch {
	case len(skippedRepros) == len(results):
		return hint.New("every repro needs a compiler that is missing",
			"rbisect toolchain list shows the compilers that were found")
	case isBatch && len(skippedRepros) > 0:
		h.printDiagnostic(fmt.Sprintf("Skipped for a missing compiler: %s.", english.JoinAnd(skippedRepros)))
	}
	return nil
}
