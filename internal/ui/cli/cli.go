// Package cli implements the command-line interface of rbisect.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/pluginhost"
)

// The exit codes that Main returns.
const (
	exitSuccess  = 0
	exitNegative = 1 // the failure does not reproduce, or is not fixed
	exitError    = 2
	exitStopped  = 3
)

// An app is the state that all commands share during one invocation. Each command has a handler type that embeds it.
type app struct {
	*console
	args     []string
	settings *settings
	exitCode int
	// onBundle is set with --bundle, and receives the bundle of each search.
	onBundle func(*bisect.Report, *repeat.Bundle, error)
}

// Main runs a command line and returns its exit code.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stopSignals := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stopSignals()
	// SIGPIPE would terminate the process before cleanup. It does not cancel ctx, since any socket may raise it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	a := &app{args: args, console: &console{stdout: stdout, stderr: stderr, redactor: newRedactor(args), cancel: cancel}}
	root := &cobra.Command{
		Use:   "rbisect",
		Short: "Find the commit, compiler release, option or pass that makes a build fail",
		Long: `Find the commit, compiler release, option or pass that makes a build fail.

Start with rbisect run, in a CMake project whose build has failed or on a repro. A repro is a directory, file or archive
with code that shows the failure.`,
		Example:       "  rbisect run .\n  rbisect run repro/",
		Version:       getVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			a.settings, err = loadSettings(cmd.Flags())
			return err
		},
	}
	root.PersistentFlags().String("config", "",
		"the settings `file` (default: rbisect/config.yaml in your configuration directory)")
	root.PersistentFlags().Bool("json", false, "print JSON")
	root.SetFlagErrorFunc(newUsageError)
	cobra.EnableCommandSorting = false
	searches := searchHandler{a}
	root.AddCommand(
		addBundleFlag(a, newRunCommand(searches)),
		newReduceCommand(searches),
		addBundleFlag(a, newVerifyCommand(searches)),
		addBundleFlag(a, newTriageCommand(triageHandler{searches})),
		newReportCommand(reportHandler{a}),
		newReplayCommand(replayHandler{a}),
		newIsolateCommand(isolateHandler{a}),
		newInitCommand(initHandler{a}),
		newToolchainCommand(toolchainHandler{a}),
		newDoctorCommand(doctorHandler{a}),
		newCacheCommand(cacheHandler{a}),
		newPluginCommand(pluginHandler{a}),
		newSchemaCommand(a.console),
		newBotCommand(botHandler{searches}),
		newServeCommand(clusterHandler{a}),
		newWorkerCommand(clusterHandler{a}),
		newClusterCommand(clusterHandler{a}),
	)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletion(root)
	if err := root.ExecuteContext(ctx); err != nil {
		a.printError(err)
		return exitError
	}
	return a.exitCode
}

// loadExtensions starts the plugins and discovers the toolchains. The caller must close the result.
func (a *app) loadExtensions(ctx context.Context) *pluginhost.Extensions {
	extensions := pluginhost.LoadExtensions(ctx, a.settings.pluginPath(), nil, a.settings.toolchainPath())
	for _, warning := range extensions.Warnings {
		a.printWarning(warning)
	}
	return extensions
}

func newUsageError(cmd *cobra.Command, err error) error {
	return hint.WrapError(err, "see "+cmd.CommandPath()+" --help")
}

// newCommandGroup returns a parent of commands that only prints its help.
func newCommandGroup(name, shortHelp string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: shortHelp, Example: commands[0].Example, Args: requireNoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func requireNoArgs(cmd *cobra.Command, args []string) error {
	if err := cobra.NoArgs(cmd, args); err != nil {
		return newUsageError(cmd, err)
	}
	return nil
}

func requireArgCount(minCount, maxCount int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < minCount || len(args) > maxCount {
			return newUsageError(cmd, errors.New("wrong number of arguments; the usage is "+cmd.UseLine()))
		}
		return nil
	}
}

// release is the version string, which make dist sets at link time.
var release string

func getVersion() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
