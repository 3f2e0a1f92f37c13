package pluginhost

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/plugins"
)

// Extensions holds the toolchains, axes and judges that are available to a run. It is valid until Close.
type Extensions struct {
	Toolchains *toolchain.Set
	Axes       []plugins.Axis
	Judges     []plugins.Judge
	// PluginNames lists the plugins that started successfully.
	PluginNames []string
	// Warnings contains one message for each plugin or family that failed to load.
	Warnings []string

	host *Host
}

// LoadExtensions starts the plugins in pluginPath, adds those in inProcess, and discovers the toolchains of every
// family in toolchainPath.
func LoadExtensions(
	ctx context.Context, pluginPath []string, inProcess []plugins.Plugin, toolchainPath []string,
) *Extensions {
	s := &Extensions{PluginNames: []string{}}
	var discoveryGroup conc.WaitGroup
	discoveryGroup.Go(func() { s.Toolchains = toolchain.DiscoverToolchains(toolchainPath) })
	s.host = Start(ctx, FindExecutables(pluginPath))
	discoveryGroup.Wait()
	for _, loaded := range s.host.Plugins {
		if loaded.Err != nil {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the plugin %s is left out: it %v", loaded.Name, loaded.Err))
		} else {
			s.PluginNames = append(s.PluginNames, loaded.Name)
		}
		s.addPlugin(ctx, loaded.Plugin, toolchainPath)
	}
	for _, plugin := range inProcess {
		s.addPlugin(ctx, plugin, toolchainPath)
	}
	return s
}

func (s *Extensions) addPlugin(ctx context.Context, plugin plugins.Plugin, toolchainPath []string) {
	s.Axes, s.Judges = append(s.Axes, plugin.Axes...), append(s.Judges, plugin.Judges...)
	for _, family := range plugin.Families {
		dialect := convertDialect(family.Describe())
		discoverFamily := func(directories []string) ([]toolchain.Toolchain, error) {
			return discoverToolchains(ctx, family, directories)
		}
		if err := s.Toolchains.AddFamily(dialect, toolchainPath, discoverFamily); err != nil {
			s.Warnings = append(s.Warnings, fmt.Sprintf("a family of toolchains is left out: %v", err))
		}
	}
}

func convertDialect(dialect plugins.Dialect) probe.Dialect {
	return probe.Dialect{
		Tool: dialect.Tool, Suffixes: dialect.Suffixes, Levels: dialect.Levels, LevelFlags: dialect.LevelFlags,
		ValueFlags: dialect.ValueFlags, Structural: dialect.StructuralFlags, LLVMArgs: dialect.LLVMArgs,
	}
}

func discoverToolchains(
	ctx context.Context, family plugins.Family, directories []string,
) ([]toolchain.Toolchain, error) {
	discoveredToolchains, err := family.Discover(ctx, directories)
	var toolchains []toolchain.Toolchain
	for _, t := range discoveredToolchains {
		toolchains = append(toolchains, toolchain.Toolchain{
			Name: t.Name, Version: t.Version, Root: t.Root, Env: t.Env, Files: t.Files,
			Tools: map[string]string{family.Describe().Tool: filepath.Clean(t.Program)},
		})
	}
	return toolchains, err
}

// Close terminates the plugins.
func (s *Extensions) Close() { s.host.Close() }
