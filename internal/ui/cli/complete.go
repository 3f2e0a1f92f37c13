package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// addCompletion registers shell completions for flag values, and adds examples to cobra's built-in commands.
func addCompletion(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	newFixedLister := func(values ...string) func(*cobra.Command) []string {
		return func(*cobra.Command) []string { return values }
	}
	listers := map[string]func(*cobra.Command) []string{
		"axes": newFixedLister(append(axes.Names(), axes.Compiler)...), "archs": newFixedLister(gpu.CommonTargets...),
		"tracker":   newFixedLister("github", "gitlab", "gitea"),
		"toolchain": listToolchainNames, "toolchains": listToolchainNames, "fix-toolchain": listToolchainNames,
	}
	examples := map[string]string{
		"help":       "rbisect help run",
		"completion": "source <(rbisect completion bash)",
		"bash":       "source <(rbisect completion bash)",
		"zsh":        "source <(rbisect completion zsh)",
		"fish":       "rbisect completion fish | source",
		"powershell": "rbisect completion powershell | Out-String | Invoke-Expression",
	}
	for commands := root.Commands(); len(commands) > 0; commands = slices.Concat(commands[1:], commands[0].Commands()) {
		cmd := commands[0]
		if example, ok := examples[cmd.Name()]; ok {
			cmd.Example = "  " + example
		}
		for name, listValues := range listers {
			// The error is ignored: registration fails if cmd has no flag with this name.
			_ = cmd.RegisterFlagCompletionFunc(
				name,
				func(cmd *cobra.Command, _ []string, prefix string) (completions []string, _ cobra.ShellCompDirective) {
					for _, value := range listValues(cmd) {
						completions = append(completions, prefix[:strings.LastIndex(prefix, ",")+1]+value)
					}
					return completions, cobra.ShellCompDirectiveNoFileComp
				},
			)
		}
	}
}

func listToolchainNames(cmd *cobra.Command) (names []string) {
	if s, err := loadSettings(cmd.Flags()); err == nil {
		for _, t := range toolchain.DiscoverToolchains(s.toolchainPath()).ListFamily("") {
			names = append(names, t.Name)
		}
	}
	return names
}
