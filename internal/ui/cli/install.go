package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/install"
)

// sourceFlags are the settings of toolchain downloads.
var sourceFlags = []struct{ name, usage string }{
	{"data-dir", "the `directory` for installed toolchains (default: rbisect in your data directory)"},
	{"max-toolchain-size", "the `size` limit for all installed toolchains (default 50GB)"},
	{"apt-url", "the `URL` of AMD's apt repositories, or of a mirror"},
	{"apt-key", "the `file` or URL of the key that signs the apt repositories (default: AMD's)"},
	{"tarball-url", "the `URLs` of the indexes of ROCm's release tarballs, separated by commas"},
	{"nightly-url", "the `URLs` of the indexes of ROCm's nightly tarballs"},
	{"gpu-family", "the GPU `family` whose tarballs to download, such as gfx110X-all"},
	{"conda-channel", "the conda `channel` for clang and gcc (default conda-forge)"},
}

func addSourceFlags(flags *pflag.FlagSet, isHidden bool) {
	for _, flag := range sourceFlags {
		flags.String(flag.name, "", flag.usage)
		flags.Lookup(flag.name).Hidden = isHidden
	}
}

// installDir returns the directory of installed toolchains, or "" if the user has no home directory.
func (s *settings) installDir() string {
	dir := s.getString("data-dir")
	if home, err := os.UserHomeDir(); dir == "" && filepath.IsAbs(os.Getenv("XDG_DATA_HOME")) {
		dir = filepath.Join(os.Getenv("XDG_DATA_HOME"), "rbisect")
	} else if dir == "" && err == nil {
		dir = filepath.Join(home, ".local/share/rbisect")
	} else if dir == "" {
		return ""
	}
	dir, _ = filepath.Abs(filepath.Join(dir, "toolchains"))
	return dir
}

func (s *settings) toolchainPath() []string {
	return append(s.getPathList("toolchain-path"), s.installDir())
}

func (s *settings) parseInstallConfig() (install.Config, error) {
	config := install.Config{
		Dir: s.installDir(), AptURL: s.getString("apt-url"), AptKey: s.getString("apt-key"),
		TarballURL: s.getString("tarball-url"), NightlyURL: s.getString("nightly-url"),
		GPUFamily: s.getString("gpu-family"), CondaChannel: s.getString("conda-channel"),
	}
	err := s.parseSize("max-toolchain-size", &config.MaxBytes)
	return config, err
}

func (h toolchainHandler) newInstaller() (*install.Installer, error) {
	config, err := h.settings.parseInstallConfig()
	if err == nil && config.Dir == "" {
		err = hint.New("there is no directory for toolchains", "specify one with --data-dir")
	}
	return install.New(config, h.printDiagnostic), err
}

func requireToolchainName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return newUsageError(cmd, fmt.Errorf("%s takes one toolchain's name", cmd.CommandPath()))
	}
	return nil
}

func newInstallCommand(h toolchainHandler) *cobra.Command {
	cmd := &cobra.Command{
		Use: "install NAME", Short: "Install a compiler release, without needing root",
		Args: requireToolchainName, RunE: h.installToolchain,
		Example: `  rbisect toolchain install rocm-6.4.1
  rbisect toolchain install clang-18
  rbisect toolchain install mine --from https://example.com/llvm.tar.xz --sha256 9f86d0...
  rbisect toolchain install dtk --from /opt/dtk --setup /opt/dtk/env.sh
  rbisect toolchain install site --setup 'module load rocm/6.2'`,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.String("from", "",
		"the toolchain's `source`: a tarball's URL or path, a directory to use in place, apt:URL, or conda:PACKAGES")
	flags.String("sha256", "", "the `hash` that the tarball must have")
	flags.String("setup", "", "a `script` to source, or a bash command, that sets up the toolchain's environment")
	flags.StringArray("env", nil, "an environment variable for the toolchain's builds, as `NAME=value`")
	return cmd
}

func (h toolchainHandler) installToolchain(cmd *cobra.Command, args []string) error {
	ctx, s, name := cmd.Context(), h.settings, args[0]
	variables, _ := cmd.Flags().GetStringArray("env")
	installer, err := h.newInstaller()
	if err != nil {
		return err
	}
	record, err := install.CaptureEnvironment(ctx, s.getString("setup"), variables)
	if err != nil {
		return err
	}
	var source install.Source
	byName := s.getString("from") == "" && s.getString("sha256") == "" && len(record.Path) == 0
	if byName && !installer.Has(name) {
		var release install.Release
		release, err = installer.FindRelease(ctx, name)
		source, record.Version = release.Source, release.Version
	} else if !byName {
		source, err = installer.ParseSource(s.getString("from"), s.getString("sha256"))
	}
	if err != nil {
		return err
	}
	wasInstalled, err := installer.InstallToolchain(ctx, name, source, record)
	if errors.Is(err, install.ErrNotFound) && hint.ExtractFromError(err) == "" {
		return hint.WrapError(err, "check the name or the address; rbisect toolchain list --available shows the releases")
	} else if err != nil {
		return err
	}
	dir := filepath.Join(installer.Dir, name)
	existingRecord, _ := toolchain.ReadRecord(dir)
	hasSameEnv := slices.Equal(existingRecord.Env[max(0, len(existingRecord.Env)-len(record.Env)):], record.Env)
	if wasInstalled && !byName && (existingRecord.Source != source.String() || !hasSameEnv) {
		return hint.New(fmt.Sprintf("%s is installed already, from %s", name, existingRecord.Source),
			"remove it first, or choose another name")
	}
	_, err = fmt.Fprintf(h.stdout, "%s is installed in %s.\n", name, dir)
	return err
}

func newRemoveCommand(h toolchainHandler) *cobra.Command {
	return &cobra.Command{
		Use: "remove NAME", Short: "Remove a toolchain that rbisect installed",
		Example: "  rbisect toolchain remove rocm-6.4.1", Args: requireToolchainName,
		RunE: func(_ *cobra.Command, args []string) error {
			installer, err := h.newInstaller()
			if err != nil {
				return err
			}
			return installer.RemoveToolchain(args[0])
		},
	}
}

type listedRelease struct {
	Name      string `json:"name"`
	Family    string `json:"family"`
	Version   string `json:"version"`
	Source    string `json:"source"`
	Installed bool   `json:"installed"`
}

func (h toolchainHandler) listAvailable(ctx context.Context, asJSON bool) error {
	installer, err := h.newInstaller()
	if err != nil {
		return err
	}
	listedReleases, rows := []listedRelease{}, [][]string{{"NAME", "INSTALLED", "SOURCE"}}
	for _, releaseLine := range []install.Line{install.ROCm, install.Nightly, install.Clang, install.GCC} {
		releases, lineErr := installer.ListReleases(ctx, releaseLine)
		err = cmp.Or(err, lineErr)
		if lineErr != nil {
			h.printDiagnostic(fmt.Sprintf("warning: not all %s releases can be listed: %v", releaseLine, lineErr))
		}
		for _, r := range releases {
			listedReleases = append(listedReleases,
				listedRelease{r.Name, r.Family, r.Version, r.Source.String(), installer.Has(r.Name)})
			rows = append(rows, []string{r.Name, map[bool]string{true: "yes"}[installer.Has(r.Name)], r.Source.String()})
		}
	}
	switch {
	case len(listedReleases) == 0 && err != nil:
		return hint.New("no list of releases could be read", hint.ExtractFromError(err))
	case asJSON:
		return printJSON(h.stdout, listedReleases, true)
	}
	return h.printTable(rows)
}
