package install

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// condaPackages is a Source of conda-forge packages, which the user's micromamba or conda installs.
type condaPackages struct {
	in    *Installer
	specs []string
}

// condaSearches maps each release line to the conda search spec that lists its releases.
var condaSearches = map[Line]string{Clang: "clangxx>=13", GCC: "gxx>=8"}

func (in *Installer) newCondaRelease(line Line, version string) Release {
	specs := []string{"clangxx=" + version, "clang-tools=" + version, "llvm-tools=" + version, "lld=" + version}
	if line == GCC {
		specs = []string{"gcc=" + version, "gxx=" + version}
	}
	return newRelease(string(line), version, condaPackages{in, specs})
}

func (c condaPackages) String() string { return c.in.CondaChannel + ": " + english.JoinAnd(c.specs) }

// runConda runs a subcommand of micromamba, mamba or conda, and returns its JSON output.
func (in *Installer) runConda(ctx context.Context, subcommand string, args ...string) ([]byte, error) {
	programs := []string{os.Getenv("MAMBA_EXE"), "micromamba", "mamba", os.Getenv("CONDA_EXE"), "conda"}
	i := slices.IndexFunc(programs, func(program string) bool {
		_, err := exec.LookPath(program)
		return err == nil
	})
	if i < 0 {
		return nil, hint.New("the releases of clang and gcc come through micromamba or conda, and neither is installed",
			"install one, or name a tarball with --from")
	}
	var out, stderr bytes.Buffer
	commonArgs := []string{programs[i], subcommand, "--json", "--override-channels", "--channel", in.CondaChannel}
	args = slices.Concat(commonArgs, args)
	status, err := proc.Run(ctx, proc.Command{Args: args, Env: os.Environ(), Stdout: &out, Stderr: &stderr})
	if err == nil && !status.OK() {
		output := stderr.String() + out.String()
		err = fmt.Errorf("%s %s%s", filepath.Base(programs[i]), status, english.FormatLastLines(output, 8))
		if unsolvablePattern.MatchString(output) {
			err = fmt.Errorf("%w\n    %w", err, ErrNotFound)
		}
	}
	return out.Bytes(), err
}

var (
	unsolvablePattern = regexp.MustCompile(`does not exist|PackagesNotFound|nothing provides|Could not solve`)
	majorVersion      = regexp.MustCompile(`"version":\s*"(\d+)\.\d+\.\d+"`)
)

func (c condaPackages) Size(ctx context.Context) (size int64, err error) {
	args := append([]string{"--dry-run", "--yes", "--prefix", c.in.prefixDir(".planned")}, c.specs...)
	out, err := c.in.runConda(ctx, "create", args...)
	var plan struct {
		Actions struct {
			Fetch []struct{ Size int64 }
		}
	}
	_ = json.Unmarshal(out, &plan)
	for _, fetch := range plan.Actions.Fetch {
		size += fetch.Size
	}
	return size, err
}

// unpackToolchain leaves stagingDir empty. Conda embeds its prefix in the installed files, so they cannot be moved.
func (c condaPackages) unpackToolchain(ctx context.Context, stagingDir string) (string, toolchain.Record, error) {
	prefix := c.in.prefixDir(filepath.Base(stagingDir))
	c.in.Progress("installing from " + c.String())
	_, err := c.in.runConda(ctx, "create", append([]string{"--yes", "--quiet", "--prefix", prefix}, c.specs...)...)
	return stagingDir, toolchain.Record{Root: prefix}, err
}
