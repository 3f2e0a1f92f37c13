package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A toolchainHandler implements the subcommands of rbisect toolchain.
type toolchainHandler struct{ *app }

func newToolchainCommand(h toolchainHandler) *cobra.Command {
	listCommand := &cobra.Command{
		Use: "list", Short: "List the toolchains that rbisect can use",
		Long: `List the toolchains that rbisect can use.

A toolchain is one release of a compiler. rbisect finds those that it has installed, and those in
RBISECT_TOOLCHAIN_PATH, ROCM_PATH, /opt/rocm* and PATH.`,
		Example: "  rbisect toolchain list\n  rbisect toolchain list --available",
		Args:    requireNoArgs,
		RunE:    h.listToolchains,
	}
	listCommand.Flags().Bool("available", false, "list the releases that can be installed")
	cmd := newCommandGroup("toolchain", "List, install and remove compilers",
		listCommand, newInstallCommand(h), newRemoveCommand(h))
	addSourceFlags(cmd.PersistentFlags(), false)
	return cmd
}

type listedToolchain struct {
	Name    string `json:"name"`
	Family  string `json:"family"`
	Version string `json:"version"`
	Root    string `json:"root"`
	// OtherNames lists the aliases of this installation.
	OtherNames []string `json:"other_names,omitempty"`
}

func (h toolchainHandler) listToolchains(cmd *cobra.Command, _ []string) error {
	asJSON, jsonErr := h.settings.parseBool("json")
	if listsAvailable, err := h.settings.parseBool("available"); err != nil || jsonErr != nil {
		return errors.Join(err, jsonErr)
	} else if listsAvailable {
		return h.listAvailable(cmd.Context(), asJSON)
	}
	extensions := h.loadExtensions(cmd.Context())
	defer extensions.Close()
	listedToolchains := []listedToolchain{}
	all := extensions.Toolchains.ListFamily("")
	for _, t := range toolchain.RemoveDuplicates(all) {
		entry := listedToolchain{Name: t.Name, Family: t.Family, Version: t.Version, Root: t.Root}
		for _, other := range all {
			if other.SameAs == t.Name {
				entry.OtherNames = append(entry.OtherNames, other.Name)
			}
		}
		listedToolchains = append(listedToolchains, entry)
	}
	if asJSON {
		return printJSON(h.stdout, listedToolchains, true)
	}
	if len(listedToolchains) == 0 {
		h.printDiagnostic("No toolchain was found.\nhint: " + toolchain.InstallHint)
		return nil
	}
	rows := [][]string{{"NAME", "FAMILY", "VERSION", "ROOT"}}
	for _, t := range listedToolchains {
		if len(t.OtherNames) > 0 {
			t.Root += " (the same as " + english.JoinAnd(t.OtherNames) + ")"
		}
		rows = append(rows, []string{t.Name, t.Family, t.Version, t.Root})
	}
	return h.printTable(rows)
}
