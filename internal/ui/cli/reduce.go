package cli

import (
	"context"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/repro"
)

func newReduceCommand(h searchHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reduce PATH --out DIR [-- BUILD...]",
		Short: "Reduce each failure to a few standalone lines",
		Long: `Reduce each failure to a few standalone lines.

PATH is anything that rbisect run accepts, such as a project whose build has failed. Each failure gets a directory in
DIR, with one source file that needs no library, and an rbisect.yaml with the fewest flags.

Exit codes:
  0  reduced
  1  the failure does not reproduce
  2  bad input, or no failure can be reduced
  3  stopped early; DIR has the smallest result, and the same command resumes from it`,
		Example: `  rbisect reduce . --out small
  rbisect reduce wrong.c --out small --run ./a.out -- clang -O2 wrong.c`,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := h.searchRepros(cmd, args, h.newReduceFunc(args))
			return err
		},
	}
	addOutputFlags(cmd.Flags())
	addSearchFlags(cmd.Flags())
	addTrustFlag(cmd.Flags())
	cmd.Flags().Lookup("out").Usage = "the `directory` for the reduced repros"
	for _, name := range []string{"axes", "good", "reduce", "no-shortcuts"} {
		_ = cmd.Flags().MarkHidden(name) // accepted, so that a command of rbisect run can be reused
	}
	return cmd
}

func (h searchHandler) newReduceFunc(args []string) searchFunc {
	return func(ctx context.Context, r *repro.Repro, options bisect.Options) (*bisect.Report, error) {
		options.OutDir = h.settings.getString("out") // reduced repros never go to the default findings directory
		if relativePath, err := filepath.Rel(args[0], r.Name); err == nil && relativePath != "." && options.OutDir != "" {
			options.OutDir = filepath.Join(options.OutDir, relativePath) // r is part of a batch
		}
		_, lookupErr := exec.LookPath("cvise")
		if r.Settings.CVise && lookupErr != nil && options.Cluster.URL == "" {
			return nil, hint.New("--cvise needs C-Vise, which is not installed", "install it, or omit --cvise")
		}
		report, err := bisect.Reduce(ctx, r, options)
		if err == nil && report.Status == bisect.Reproduced && lookupErr == nil && !r.Settings.CVise {
			report.Notes = append(report.Notes, "C-Vise is installed. With --cvise, it may reduce the source further.")
		}
		return report, err
	}
}
