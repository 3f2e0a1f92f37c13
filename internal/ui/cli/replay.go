package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/render"
)

// A replayHandler implements rbisect replay.
type replayHandler struct{ *app }

func newReplayCommand(h replayHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay [FILE] [TRIAL]", Short: "Run one build of the last run again, or open a shell in it",
		Long: `Run one build of the last run again, or open a shell in it.

A TRIAL is the number of one build. Without it, the command lists the numbers. For another run, name a FILE with the
output of --json. A report contains commands, so add --sandbox for an untrusted file.

The exit code is 0 if the build ends as it did in the report, and 1 if not.`,
		Example: "  rbisect replay\n  rbisect replay 12 --shell\n  rbisect replay report.json 12",
		Args:    requireArgCount(0, 2), RunE: h.replayTrial,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Bool("shell", false, "open a shell where the build would run")
	flags.String("repro", "", "the `path` of the repro, if it has moved")
	addCacheFlag(flags)
	flags.Bool("sandbox", false, "run the build in a sandbox")
	addTrustFlag(flags)
	return cmd
}

func (h replayHandler) replayTrial(cmd *cobra.Command, args []string) error {
	options, err := h.settings.buildOptions()
	inShell, shellErr := h.settings.parseBool("shell")
	asJSON, jsonErr := h.settings.parseBool("json")
	files, trialNumber := splitReplayArgs(args)
	results, readErr := h.settings.loadReports(files)
	if err := errors.Join(err, shellErr, jsonErr, readErr); err != nil {
		return err
	} else if len(results) > 1 || results[0].report == nil {
		return hint.New("the report is of a directory of repros", "run the one repro by itself, or save its line of the JSON")
	}
	trials := results[0].report.Trials
	if trialNumber == "" && !inShell {
		return h.listTrials(trials, asJSON)
	}
	hasNumber := func(t bisect.Trial) bool { return strconv.Itoa(t.Number) == trialNumber }
	index := slices.IndexFunc(trials, hasNumber)
	if index < 0 {
		return hint.New(fmt.Sprintf("name one of the report's %s by its number", english.FormatCount(len(trials), "trial")),
			"without a number, rbisect replay lists them")
	}
	trial := trials[index]
	// Replay reads the trial's input files from the cache, but never a cached result.
	options.Progress, options.NoCache = h.newProgressPrinter(true), false
	if inShell {
		return bisect.Shell(cmd.Context(), trial, h.settings.getString("repro"), options)
	}
	log, isSame, err := bisect.Replay(cmd.Context(), trial, h.settings.getString("repro"), options)
	if err != nil {
		return err
	}
	comparison := "as it did"
	if !isSame {
		comparison, h.exitCode = "differently than it did", exitNegative
	}
	if asJSON {
		return printJSON(h.stdout, replayResult{trial.Number, isSame, log}, true)
	}
	text := fmt.Sprintf("%s\nThe build ends %s in the report. There, for failure %d, %s %s.\n",
		log, comparison, trial.Failure, trial.Point, english.DescribeVerdict(trial.Verdict))
	_, err = fmt.Fprint(h.stdout, render.SanitizeText(text))
	return err
}

// splitReplayArgs treats a single numeric argument as a trial of the last run, unless a file has that name.
func splitReplayArgs(args []string) (files []string, trial string) {
	if len(args) == 2 {
		return args[:1], args[1]
	} else if len(args) == 1 {
		_, parseErr := strconv.Atoi(args[0])
		if _, statErr := os.Stat(args[0]); parseErr == nil && statErr != nil {
			return nil, args[0]
		}
	}
	return args, ""
}

type replayResult struct {
	Number int    `json:"number"`
	Same   bool   `json:"same"`
	Log    string `json:"log"`
}

func (h replayHandler) listTrials(trials []bisect.Trial, asJSON bool) error {
	if asJSON {
		return printJSON(h.stdout, append([]bisect.Trial{}, trials...), true)
	}
	rows := [][]string{{"TRIAL", "FAILURE", "AXIS", "VERDICT", "POINT"}}
	for _, t := range trials {
		point := strings.TrimSpace(t.Point + " " + t.Subject)
		rows = append(rows, []string{strconv.Itoa(t.Number), strconv.Itoa(t.Failure), t.Axis, string(t.Verdict), point})
	}
	return h.printTable(rows)
}
