package cli

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/ui/bundle"
)

// maxAttachmentBytes is GitHub's size limit for an archive attached to an issue.
const maxAttachmentBytes = 25e6

// addBundleFlag adds the --bundle flag to cmd, which must be a search command, and returns cmd.
func addBundleFlag(a *app, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("bundle", "", "also write this .tar.gz or .zip `file` for a bug report: the summary, the repro, "+
		"the IR, and a script that repeats the findings without rbisect")
	runSearch := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file := a.settings.getString("bundle")
		if file == "" {
			return runSearch(cmd, args)
		} else if err := bundle.CheckName(file); err != nil {
			return err
		} else if err := checkWritable(file, "bundle"); err != nil {
			return err
		}
		var searches []bundle.Search
		a.onBundle = func(report *bisect.Report, portableBundle *repeat.Bundle, err error) {
			searches = append(searches, bundle.Search{Report: report, Portable: portableBundle, Err: err})
		}
		if err := runSearch(cmd, args); err != nil {
			return err
		}
		return a.writeBundle(file, searches)
	}
	return cmd
}

func (c *console) writeBundle(file string, searches []bundle.Search) error {
	if len(searches) == 0 {
		c.printDiagnostic("No repro was searched, so no bundle was written.")
		return nil
	}
	notes, err := bundle.Write(file, searches)
	if err != nil {
		return err
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	size := humanize.Bytes(uint64(info.Size())) //nolint:gosec // never negative
	c.printDiagnostic(fmt.Sprintf("Wrote %s (%s).", file, size))
	if info.Size() > maxAttachmentBytes {
		notes = append(notes, "GitHub rejects attachments larger than "+humanize.Bytes(maxAttachmentBytes)+".")
	}
	for _, note := range notes {
		c.printDiagnostic(note)
	}
	return nil
}
