package bot

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/repro"
)

var commandLine = regexp.MustCompile(`^/rbisect(\s.*)?$`)

// findCommand returns the first /rbisect line in comment, or "". It ignores block quotes and code blocks.
func findCommand(comment string) string {
	inFence := false
	for line := range strings.Lines(comment) {
		line = strings.TrimRight(line, " \t\r\n")
		if strings.HasPrefix(strings.TrimSpace(line), "```") {
			inFence = !inFence
		} else if !inFence && commandLine.MatchString(line) {
			return line
		}
	}
	return ""
}

// allowedFlags lists the non-boolean flags that a comment may set. None takes a path or a URL, or raises a limit.
var allowedFlags = strings.Fields(`axes archs toolchain toolchains good bad fix-toolchain run expect-stdout
	bad-asm bad-ir bad-output good-asm good-ir good-output metric kernel metric-pattern`)

// A setting is a flag's name and value.
type setting struct{ name, value string }

// A command is a parsed /rbisect line.
type command struct {
	isVerify bool
	// fixRevision is a revision, and pull is a pull request number.
	fixRevision, pullNumber string
	settings                []setting
}

var (
	pullRequest = regexp.MustCompile(`^(?:[#!]|https?://\S+/(?:pulls?|merge_requests)/)?(\d{1,6})/?$`)
	revision    = regexp.MustCompile(`^\w[\w./~^-]*$`)
	hashSign    = regexp.MustCompile(`(\sverify\s+)#(\d)`)
)

func parseCommand(line string) (cmd command, err error) {
	hintText := "write /rbisect [reduce] [flags] or /rbisect verify [REV or pull request] [flags]; " +
		"the flags are --flaky, --" + strings.Join(allowedFlags, ", --")
	args, err := shell.SplitTokens(hashSign.ReplaceAllString(line, "$1$2"))
	if err != nil {
		return cmd, hint.WrapError(err, hintText)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Bool("flaky", false, "")
	for _, name := range allowedFlags {
		flags.String(name, "", "")
	}
	err = flags.ParseAll(args[min(1, len(args)):], func(flag *pflag.Flag, value string) error {
		isPath := strings.Contains(flag.Name, "toolchain") && strings.Contains(value, "/")
		isInvalidRevision := (flag.Name == "good" || flag.Name == "bad") && !revision.MatchString(value)
		if isPath || isInvalidRevision {
			return fmt.Errorf("--%s takes a name", flag.Name)
		}
		cmd.settings = append(cmd.settings, setting{flag.Name, value})
		return nil
	})
	positionalArgs := flags.Args()
	cmd.isVerify = len(positionalArgs) > 0 && positionalArgs[0] == "verify"
	if cmd.isVerify {
		positionalArgs = positionalArgs[1:]
	} else if len(positionalArgs) > 0 && positionalArgs[0] == "reduce" {
		positionalArgs, cmd.settings = positionalArgs[1:], append(cmd.settings, setting{"reduce", "true"})
	}
	switch {
	case err != nil || len(positionalArgs) == 0:
	case cmd.isVerify && len(positionalArgs) == 1 && pullRequest.MatchString(positionalArgs[0]):
		cmd.pullNumber = pullRequest.FindStringSubmatch(positionalArgs[0])[1]
	case cmd.isVerify && len(positionalArgs) == 1 && revision.MatchString(positionalArgs[0]):
		cmd.fixRevision = positionalArgs[0]
	default:
		err = fmt.Errorf("%q is not a valid argument", strings.Join(positionalArgs, " "))
	}
	if err = cmp.Or(err, cmd.applyTo(&repro.Settings{})); err != nil {
		return cmd, hint.WrapError(err, hintText)
	}
	return cmd, nil
}

// hasFixTarget reports whether cmd specifies the revision, pull request or toolchain to verify.
func (cmd command) hasFixTarget() bool {
	isFixSetting := func(s setting) bool { return s.name == "bad" || s.name == "fix-toolchain" }
	return cmd.fixRevision != "" || cmd.pullNumber != "" || slices.ContainsFunc(cmd.settings, isFixSetting)
}

func (cmd command) applyTo(settings *repro.Settings) error {
	for _, s := range cmd.settings {
		if err := settings.Set(s.name, s.value); err != nil {
			return fmt.Errorf("--%s: %w", s.name, err)
		}
	}
	return nil
}
