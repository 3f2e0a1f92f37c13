package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/repro"
)

func newVerifyCommand(h searchHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PATH [-- BUILD...]",
		Short: "Confirm that a commit, a patch or a newer toolchain fixes a repro",
		Long: `Confirm that a commit, a patch or a newer toolchain fixes a repro.

rbisect builds the repro without the fix and then with it. Name the fix with --fix, --patch or --fix-toolchain.
If you give only --bad, the fix is your working tree.

Exit codes:
  0  the fix removes every failure and adds none
  1  the fix is not confirmed, or the repro does not fail without it
  2  the input is invalid, or a build dependency is missing
  3  the run stopped early`,
		Example: `  rbisect verify repro/ --fix origin/develop
  rbisect verify repro/ --patch fix.patch --archs MI300X,gfx1100
  rbisect verify repros/ --fix-toolchain rocm-7.0.0 --junit results.xml`,
		RunE: h.verifyFix,
	}
	addReproFlags(cmd.Flags(), repro.GroupFix)
	cmd.Flags().String("junit", "", "also write the results to this `file`, as JUnit XML")
	addOutputFlags(cmd.Flags())
	addSearchFlags(cmd.Flags())
	addTrustFlag(cmd.Flags())
	return cmd
}

func (h searchHandler) verifyFix(cmd *cobra.Command, args []string) error {
	path := h.settings.getString("junit")
	if path != "" {
		if err := checkWritable(path, "junit"); err != nil {
			return err
		}
	}
	results, err := h.searchRepros(cmd, args, bisect.Verify)
	if path == "" || len(results) == 0 {
		return err
	}
	return errors.Join(err, os.WriteFile(path, render.FormatJUnit(convertToSuites(results)), 0o666))
}
