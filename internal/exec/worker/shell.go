package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/probe"
)

// OpenShell checks out the files of pr, and starts the user's shell in that checkout. No probe may be running.
func (p *Pool) OpenShell(ctx context.Context, pr probe.Probe) error {
	pr.Capture = probe.CaptureOptions{}
	if err := p.initializeForProbe(ctx, pr); err != nil {
		return err
	}
	e, err := p.slots[0].startExecution(ctx, pr)
	if err != nil {
		return err
	} else if e.outcome.Untestable != "" {
		return errors.New(e.outcome.Untestable)
	}
	commands := make([]proc.Command, len(pr.Steps))
	for i, step := range pr.Steps {
		if commands[i], err = e.commands.createCommand(step); err != nil {
			return err
		}
	}
	// The wrappers keep the role of the last step that they were configured for. That must be the build, so that they
	// apply the edits.
	isBuild := func(step probe.Step) bool { return step.Role == probe.Build || step.Role == probe.Script }
	build, err := e.commands.createCommand(pr.Steps[max(0, slices.IndexFunc(pr.Steps, isBuild))])
	if err != nil {
		return err
	}
	var script strings.Builder
	for _, command := range commands {
		stepEnv := slices.DeleteFunc(slices.Clone(command.Env),
			func(entry string) bool { return slices.Contains(build.Env, entry) })
		fmt.Fprintf(&script, "cd %s && %s%s\n", shell.QuoteToken(command.Dir), shell.FormatAssignments(stepEnv),
			shell.JoinArgs(command.Args))
	}
	steps := filepath.Join(e.view.scratchDir, "steps.sh")
	if err := os.WriteFile(steps, []byte(script.String()), 0o600); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, `What you write here is discarded when the shell ends. `+
		`The compilers on PATH apply the trial's changes, and sh "$STEPS" repeats its build.`)

	e.tree.touchAll(e.tree.root)
	e.policy.Overlays = mergeSorted(e.policy.Overlays, e.isolator.commonOverlays)
	// SIGINT must be delivered to the shell without cancelling its context.
	_, err = proc.Run(context.WithoutCancel(ctx), proc.Command{
		Args: []string{cmp.Or(os.Getenv("SHELL"), "sh")}, Dir: build.Dir, Env: append(build.Env, "STEPS="+steps),
		Stdout: os.Stdout, Stderr: os.Stderr, Isolation: build.Isolation, Interactive: true,
	})
	return err
}
