package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/exec/runner"
	"github.com/rbisect/rbisect/internal/exec/worker"
)

func addIsolationFlag(flags *pflag.FlagSet) {
	flags.String("isolation", "", "the `method` that prevents builds from modifying your files: "+
		"namespace, landlock or none (default: the first that works)")
}

func (s *settings) parseIsolation() (isolation.Method, error) {
	method, err := isolation.ParseMethod(s.getString("isolation"))
	return method, s.annotateError("isolation", err)
}

// An isolateHandler implements rbisect isolate.
type isolateHandler struct{ *app }

func newIsolateCommand(h isolateHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "isolate COMMAND...", Short: "Run a command so that it cannot change your files",
		Long: `Run a command so that it cannot change your files.

The command reads your files at their usual paths. Its writes are discarded when it ends or, without user namespaces,
denied outside $TMPDIR. The commands in a report use this. The exit code is the command's.`,
		Example: "  rbisect isolate make",
		Args:    cobra.MinimumNArgs(1),
		RunE:    h.runIsolated,
	}
	cmd.Flags().SetInterspersed(false)
	addIsolationFlag(cmd.Flags())
	cmd.Flags().StringArray("writable", nil, "a `directory` in which the command's writes are kept")
	cmd.Flags().BoolP("yes", "y", false, "run the command even if this machine cannot isolate it")
	return cmd
}

func (h isolateHandler) runIsolated(cmd *cobra.Command, args []string) (err error) {
	requestedMethod, isolationErr := h.settings.parseIsolation()
	assumeYes, yesErr := h.settings.parseBool("yes")
	dir, dirErr := os.Getwd()
	if err := errors.Join(isolationErr, yesErr, dirErr); err != nil {
		return err
	}
	runDir, err := worker.NewRunDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runDir.Remove()) }()
	confirmPrompt := h.newConfirmFunc(cmd.Context(), assumeYes)
	method, err := runner.ChooseIsolation(cmd.Context(), requestedMethod, runDir.Path, confirmPrompt)
	if err != nil {
		return err
	}
	rootEntries, _ := filepath.Glob("/*")
	isolator := proc.Isolator{Method: method, TempDir: runDir.Path, ExtraOverlays: rootEntries}
	isolator.Writable, _ = cmd.Flags().GetStringArray("writable")
	status, err := isolator.Run(cmd.Context(), proc.Command{
		Args: args, Dir: dir, Env: os.Environ(), Stdout: h.stdout, Stderr: h.stderr, Interactive: true,
	})
	if errors.Is(err, context.Canceled) || cmd.Context().Err() != nil {
		status, err = proc.Status{Signal: unix.SignalName(syscall.SIGINT)}, nil
	}
	h.exitCode = status.ShellExitCode()
	return err
}
