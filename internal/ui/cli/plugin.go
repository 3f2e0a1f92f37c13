package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/pluginhost"
)

// A pluginHandler implements rbisect plugin.
type pluginHandler struct{ *app }

func newPluginCommand(h pluginHandler) *cobra.Command {
	return newCommandGroup("plugin", "Inspect the plugins", &cobra.Command{
		Use: "list", Short: "List the plugins, and what each adds",
		Long: `List the plugins, and what each adds.

A plugin is a program named rbisect-NAME. rbisect looks in RBISECT_PLUGIN_PATH or the plugin-path setting, then in
rbisect/plugins in your configuration directory, and then in the directory of its executable.`,
		Example: "  RBISECT_PLUGIN_PATH=~/plugins rbisect plugin list",
		Args:    requireNoArgs,
		RunE:    h.listPlugins,
	})
}

type listedPlugin struct {
	Name     string   `json:"name"`
	Path     string   `json:"path"`
	Axes     []string `json:"axes"`
	Families []string `json:"families"`
	Judges   int      `json:"judges"`
	Error    string   `json:"error,omitempty"`
}

func (p listedPlugin) describeCapabilities() string {
	if p.Error != "" {
		return "nothing: it " + p.Error
	}
	var parts []string
	for _, axis := range p.Axes {
		parts = append(parts, "the axis "+axis)
	}
	for _, family := range p.Families {
		parts = append(parts, family+" toolchains")
	}
	if p.Judges > 0 {
		parts = append(parts, english.FormatCount(p.Judges, "judge"))
	}
	return strings.Join(parts, ", ")
}

func (h pluginHandler) listPlugins(cmd *cobra.Command, _ []string) error {
	host := pluginhost.Start(cmd.Context(), pluginhost.FindExecutables(h.settings.pluginPath()))
	defer host.Close()
	listedPlugins, rows := []listedPlugin{}, [][]string{{"NAME", "OFFERS", "PATH"}}
	for _, loaded := range host.Plugins {
		p := listedPlugin{
			Name: loaded.Name, Path: loaded.Path, Axes: []string{}, Families: []string{}, Judges: len(loaded.Judges),
		}
		if loaded.Err != nil {
			p.Error = loaded.Err.Error()
		}
		for _, axis := range loaded.Axes {
			p.Axes = append(p.Axes, axis.Name())
		}
		for _, family := range loaded.Families {
			p.Families = append(p.Families, family.Describe().Tool)
		}
		listedPlugins, rows = append(listedPlugins, p), append(rows, []string{p.Name, p.describeCapabilities(), p.Path})
	}
	if asJSON, err := h.settings.parseBool("json"); err != nil {
		return err
	} else if asJSON {
		return printJSON(h.stdout, listedPlugins, true)
	}
	if len(listedPlugins) == 0 {
		directories := english.JoinOr(h.settings.pluginPath())
		h.printDiagnostic("No plugin was found.\nhint: a plugin is a program named rbisect-NAME in " + directories)
		return nil
	}
	return h.printTable(rows)
}
