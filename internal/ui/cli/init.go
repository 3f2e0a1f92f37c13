package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/render"
	"github.com/rbisect/rbisect/repro"
)

// An initHandler implements rbisect init.
type initHandler struct{ *app }

func newInitCommand(h initHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "init [DIRECTORY] [-- BUILD...]", Short: "Write a commented rbisect.yaml for a repro",
		Long: `Write a commented rbisect.yaml for a repro.

rbisect run reads this file, so you need not repeat the flags. init saves the flags that you give it, and adds the
settings that it detects as comments. It builds nothing.`,
		Example: "  rbisect init repro/\n  rbisect init repro/ --good v1.2 -- hipcc -O0 -c t.hip",
		RunE:    h.initRepro,
	}
	addReproFlags(cmd.Flags(), repro.GroupSearch)
	return cmd
}

func (h initHandler) initRepro(cmd *cobra.Command, args []string) error {
	dir, build, err := splitArgs(cmd, args, ".")
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "rbisect.yaml")
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return hint.New(dir+" is not a directory", "put the repro's files in a directory, and name that directory")
	} else if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return hint.New(path+" already exists", "edit it, or rename it first")
	}
	r, err := repro.Load(dir)
	if err != nil {
		return err
	}
	if err := h.settings.newConfigureFunc(build)(&r.Settings); err != nil {
		return err
	}
	cacheDir, err := h.settings.cacheDir()
	if err != nil {
		return err
	}
	extensions := h.loadExtensions(cmd.Context())
	defer extensions.Close()
	detectedBuild, err := workspace.DetectSettings(cmd.Context(), r, extensions.Toolchains, cacheDir, h.printWarning)
	if err != nil {
		return err
	}
	explicitSettings := map[string]string{"build": build}
	for _, field := range r.Settings.Fields(repro.GroupSearch) {
		if cmd.Flags().Changed(field.Name) {
			explicitSettings[field.Name] = h.settings.getString(field.Name)
		}
	}
	if detectedBuild.Library != "" && !git.IsURL(explicitSettings["library"]) {
		detectedBuild.Library, _ = filepath.Rel(detectedBuild.Dir, detectedBuild.Library)
		if explicitSettings["library"] != "" {
			explicitSettings["library"] = detectedBuild.Library
		}
	}
	if err := os.WriteFile(path, []byte(formatSettingsFile(explicitSettings, detectedBuild)), 0o666); err != nil {
		return hint.WrapError(err, "copy the repro to a directory that you can write to")
	}
	_, err = fmt.Fprintln(h.stdout, render.SanitizeText("Wrote "+path+". rbisect run "+dir+" reads it."))
	return err
}

const choicesExample = `
# A choice is a set of options for rbisect to compare. The failing build uses the first option.
#choices:
#  eigen:
#    system: {flags: [-I/usr/include/eigen3]}
#    bundled: {flags: [-Ithird_party/eigen]}
`

// formatSettingsFile returns an rbisect.yaml with the explicit settings, and with common settings commented out.
func formatSettingsFile(explicitSettings map[string]string, detectedBuild workspace.Detected) string {
	suggestedSettings := map[string]string{
		"build":      detectedBuild.Build,
		"axes":       "opt, pass, toolchain, commit",
		"toolchain":  cmp.Or(detectedBuild.Toolchain, "rocm-6.4.1"),
		"toolchains": cmp.Or(strings.Join(detectedBuild.Toolchains, ", "), "rocm-5.7..rocm-6.4"),
		"archs":      "gfx90a, MI300X",
		"library":    cmp.Or(detectedBuild.Library, ".."),
		"good":       "v1.0",
		"run":        "./a.out",
		"bad-asm":    "cmpswap",
		"timeout":    "5m",
	}
	var text strings.Builder
	text.WriteString("# Settings for rbisect run. Remove the # from a setting to use it. " +
		"A flag of the same name overrides it.\n" +
		"# rbisect schema settings prints a JSON Schema of this file, for editors.\nversion: 1\n")
	for _, field := range new(repro.Settings).Fields(repro.GroupFile, repro.GroupSearch) {
		value := cmp.Or(explicitSettings[field.Name], suggestedSettings[field.Name])
		if value == "" {
			continue
		}
		entry, _ := yaml.Marshal(map[string]*yaml.Node{field.Name: {Kind: yaml.ScalarNode, Value: value}})
		if explicitSettings[field.Name] == "" {
			entry = lineStart.ReplaceAll(entry, []byte("#$0"))
		}
		text.WriteString("\n# " + describeField(field) + "\n" + string(entry))
	}
	return text.String() + choicesExample
}

var lineStart = regexp.MustCompile(`(?m)^.`)

// describeField returns the usage of field as a sentence.
func describeField(field repro.Field) string {
	return english.FormatSentence(strings.ReplaceAll(field.Usage, "`", ""))
}
