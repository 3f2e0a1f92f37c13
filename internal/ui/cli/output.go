package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/render"
)

func addOutputFlags(flags *pflag.FlagSet) {
	flags.BoolP("verbose", "v", false, "also print the evidence, and the commands that repeat it")
	flags.Bool("markdown", false, "print Markdown, as for an issue's thread")
	flags.String("html", "", "also write the report to this `file`, as a self-contained page")
}

// outputOptions select the format of reports.
type outputOptions struct {
	isJSON, isMarkdown bool
	htmlPath           string
	style              render.Style
}

// parseOutputOptions parses the output flags. It checks that the HTML file is writable before the search starts.
func (s *settings) parseOutputOptions() (o outputOptions, err error) {
	var jsonErr, verboseErr error
	o.isJSON, jsonErr = s.parseBool("json")
	o.isMarkdown, err = s.parseBool("markdown")
	o.style.Verbose, verboseErr = s.parseBool("verbose")
	if err := errors.Join(err, jsonErr, verboseErr); err != nil {
		return o, err
	}
	if o.isJSON && o.isMarkdown {
		return o, hint.New("--json and --markdown cannot both be printed",
			"save the JSON, and give it to rbisect report --markdown")
	}
	if o.htmlPath = s.getString("html"); o.htmlPath != "" {
		err = checkWritable(o.htmlPath, "html")
	}
	return o, err
}

func checkWritable(path, flag string) error {
	_, statErr := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return hint.WrapError(err, "--"+flag+" names a file in a directory that you can write to")
	}
	if err := file.Close(); err != nil || statErr == nil {
		return err
	}
	return os.Remove(path)
}

// An errorReport is the JSON record of a repro in a batch that was skipped or failed with an error.
type errorReport struct {
	Schema   int              `json:"schema"`
	Status   string           `json:"status"`
	Repro    string           `json:"repro"`
	Error    string           `json:"error"`
	Hint     string           `json:"hint,omitempty"`
	Failures []bisect.Failure `json:"failures"`
}

func (r result) errorStatus() string {
	if r.isSkipped() {
		return "skipped"
	}
	return "error"
}

func (r result) printJSON(w io.Writer, isIndented bool) error {
	if r.err != nil {
		return printJSON(w, errorReport{1, r.errorStatus(), r.path, r.err.Error(), hint.ExtractFromError(r.err),
			[]bisect.Failure{}},
			false)
	}
	return printJSON(w, r.report, isIndented)
}

// publishResult adds follow-up commands to the last of results and prints it, after saving all of results.
func (h searchHandler) publishResult(results []result, o outputOptions, isBatch bool) error {
	r := results[len(results)-1]
	if r.report != nil && r.report.Status == bisect.Stopped {
		noCache, _ := h.settings.parseBool("no-cache")
		r.report.Resume = formatResumeCommand(h.args, r.report, !noCache)
	}
	if r.report != nil && !isBatch {
		r.report.CompilerCommand = formatCompilerCommand(h.args, r.report)
	}
	o.style.ReportCommand = h.saveReports(results)
	return h.printResult(r, o, isBatch)
}

func (c *console) printResult(r result, o outputOptions, isBatch bool) (err error) {
	if r.err != nil {
		c.printError(fmt.Errorf("%s: %s: %w", r.path, r.errorStatus(), r.err))
	}
	switch {
	case o.isJSON:
		return r.printJSON(c.stdout, !isBatch)
	case r.err != nil:
		return nil //nolint:nilerr // r.err was printed above, and is not an output error
	case o.isMarkdown:
		_, err = io.WriteString(c.stdout, render.FormatMarkdown(r.report, render.CommentLimit))
	default:
		err = render.WriteText(c.stdout, r.report, adaptStyleToTerminal(o.style, c.stdout))
	}
	if err == nil && isBatch {
		_, err = fmt.Fprint(c.stdout, "\n\n")
	}
	return err
}

// adaptStyleToTerminal sets the working directory and width of style, and enables color if w is a terminal.
func adaptStyleToTerminal(style render.Style, w io.Writer) render.Style {
	style.Dir, _ = os.Getwd()
	style.Width, _ = strconv.Atoi(os.Getenv("COLUMNS"))
	if file, ok := w.(*os.File); ok {
		if size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err == nil {
			style.Width = cmp.Or(style.Width, int(size.Col))
			style.Colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		}
	}
	return style
}

// writeHTML writes results to the file o.html, unless that is "".
func (o outputOptions) writeHTML(results []result) error {
	if o.htmlPath == "" {
		return nil
	}
	var htmlPath bytes.Buffer
	if err := render.WriteHTML(&htmlPath, convertToSuites(results)); err != nil {
		return err
	}
	return os.WriteFile(o.htmlPath, htmlPath.Bytes(), 0o666)
}

func convertToSuites(results []result) (suites []render.Suite) {
	for _, r := range results {
		suites = append(suites, render.Suite{Repro: r.path, Report: r.report, Err: r.err, Skipped: r.isSkipped()})
	}
	return suites
}
