package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A reportHandler implements rbisect report.
type reportHandler struct{ *app }

func newReportCommand(h reportHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "report [FILE]", Short: "Show the last run's report again, as text, Markdown, HTML or JSON",
		Long: `Show the last run's report again, as text, Markdown, HTML or JSON.

Every run saves its report. To show another one, name a FILE with the output of --json, or - for standard input.`,
		Example: `  rbisect report --verbose
  rbisect report --markdown > issue.md
  rbisect report report.json --html report.html`,
		Args: requireArgCount(0, 1), RunE: h.showReports,
	}
	addOutputFlags(cmd.Flags())
	addCacheFlag(cmd.Flags())
	return cmd
}

func (h reportHandler) showReports(_ *cobra.Command, args []string) error {
	o, err := h.settings.parseOutputOptions()
	if err != nil {
		return err
	}
	results, err := h.settings.loadReports(args)
	if err != nil {
		return err
	}
	for _, r := range results {
		if o.htmlPath == "" || o.isJSON || o.isMarkdown {
			err = errors.Join(err, h.printResult(r, o, len(results) > 1))
		}
	}
	return errors.Join(err, o.writeHTML(results))
}

// loadReports reads files[0], or the last run's report if files is empty.
func (s *settings) loadReports(files []string) ([]result, error) {
	if len(files) > 0 {
		return readReports(files[0])
	}
	file, err := s.findLastReport()
	if err != nil {
		return nil, err
	}
	return readReports(file)
}

// readReports parses the --json output for one repro or a batch. If name is "-", it reads standard input.
func readReports(name string) (results []result, err error) {
	const hintText = "specify a file with the standard output of rbisect run --json, without its standard error"
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, hint.WrapError(err, hintText)
		}
		defer func() { _ = file.Close() }()
	}
	decoder := json.NewDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	for {
		var record struct {
			bisect.Report
			Error string
		}
		switch err := decoder.Decode(&record); {
		case errors.Is(err, io.EOF) && len(results) > 0:
			return results, nil
		case record.Schema > 1:
			message := fmt.Sprintf("%s has schema %d, and this rbisect reads only up to 1", name, record.Schema)
			return nil, hint.New(message, "upgrade rbisect")
		case err != nil:
			return nil, hint.WrapError(fmt.Errorf("%s is no report: %w", name, err), hintText)
		case record.Schema < 1 || record.Status == "":
			return nil, hint.New(name+" is no report: it has no schema or no status", hintText)
		case record.Status == "skipped":
			results = append(results, result{path: record.Repro, err: toolchain.NewMissingError(record.Error, "")})
		case record.Error != "":
			results = append(results, result{path: record.Repro, err: errors.New(record.Error)})
		default:
			results = append(results, result{path: record.Repro, report: &record.Report})
		}
	}
}
