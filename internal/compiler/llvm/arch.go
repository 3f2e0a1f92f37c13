package llvm

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler/driver"
)

var (
	offloadFlags   = []string{"--offload-arch", "--cuda-gpu-arch", "--amdgpu-target"}
	processorFlags = []string{"-mcpu", "--mcpu", "-target-cpu"}
	tripleFlags    = []string{"--target", "-target", "-triple", "-mtriple", "--mtriple"}
)

func parseArchs(o Option) []string {
	if archList, ok := o.Value(offloadFlags...); ok {
		return strings.Split(archList, ",")
	}
	if cpu, ok := o.Value(processorFlags...); ok && gpu.IsTarget(cpu) {
		return []string{cpu}
	}
	return nil
}

// gpuTriple matches the prefix of a target triple that specifies a GPU, as LLVM 23 allows.
var gpuTriple = regexp.MustCompile(`\bamdgpu(\d+)(?:\.([0-9a-f]+))?-`)

// parseTripleArch returns gfx90a for amdgpu9.0a-amd-amdhsa, gfx9-4-generic for amdgpu9.4-amd-amdhsa, and "" if triple
// specifies no GPU.
func parseTripleArch(triple string) string {
	switch match := gpuTriple.FindStringSubmatch(triple); {
	case match == nil:
		return ""
	case len(match[2]) == 2:
		return "gfx" + match[1] + match[2]
	default:
		return strings.TrimSuffix("gfx"+match[1]+"-"+match[2], "-") + "-generic"
	}
}

// formatTriplePrefix is the inverse of parseTripleArch. Its result matches gpuTriple.
func formatTriplePrefix(arch string) string {
	archVersion := strings.TrimPrefix(gpu.StripFeatures(arch), "gfx")
	if family, ok := strings.CutSuffix(archVersion, "-generic"); ok {
		return "amdgpu" + strings.ReplaceAll(family, "-", ".") + "-"
	}
	major := max(0, len(archVersion)-2)
	return "amdgpu" + archVersion[:major] + "." + archVersion[major:] + "-"
}

// Archs returns the GPU targets that c specifies.
func (c Command) Archs() []string {
	var archs []string
	for _, option := range c.Options() {
		for _, arch := range parseArchs(option) {
			if !slices.Contains(archs, arch) {
				archs = append(archs, arch)
			}
		}
	}
	if arch := parseTripleArch(c.LastValue(tripleFlags...)); arch != "" && len(archs) == 0 {
		return []string{arch}
	}
	return archs
}

// RestrictToGPU returns c with processor as its only GPU. It preserves the target features that c specifies for that
// GPU.
func RestrictToGPU(c Command, processor string) Command {
	archs := c.Archs()
	if i := slices.IndexFunc(archs, func(arch string) bool { return gpu.StripFeatures(arch) == processor }); i >= 0 {
		return ReplaceArch(c, archs[i])
	}
	return ReplaceArch(c, processor)
}

// moveArchOutOfTriple returns c with its GPU specified by an option instead of the target triple.
func moveArchOutOfTriple(c Command) Command {
	arch := parseTripleArch(c.LastValue(tripleFlags...))
	if arch == "" {
		return c
	}
	options := c.Options()
	for i, option := range options {
		if _, ok := option.Value(tripleFlags...); ok {
			lastIndex := len(option) - 1
			options[i] = append(slices.Clone(option[:lastIndex]),
				gpuTriple.ReplaceAllLiteralString(option[lastIndex], "amdgcn-"))
		}
	}
	c.Args = driver.Args(slices.Concat(options...))
	if c.IsCC1() {
		return c.WithArgs("-target-cpu", arch)
	}
	return c.WithArgs("-mcpu=" + arch)
}

// ReplaceArch returns c with arch as its only GPU. It returns c unchanged if c does not compile for a GPU.
func ReplaceArch(c Command, arch string) Command {
	c = moveArchOutOfTriple(c)
	archIndex := slices.IndexFunc(c.Options(), func(o Option) bool { return len(parseArchs(o)) > 0 })
	if archIndex < 0 && !c.IsHIP() {
		return c
	}
	baseCommand := c.WithoutOptions(func(o Option) bool {
		return len(parseArchs(o)) > 0 || strings.HasPrefix(o[0], "--no-offload-arch=")
	})
	switch {
	case c.IsCC1() && archIndex < 0:
		return c
	case c.IsCC1():
		return baseCommand.WithArgs("-target-cpu", gpu.StripFeatures(arch))
	case !c.IsDriver():
		return baseCommand.WithArgs("-mcpu=" + gpu.StripFeatures(arch))
	case len(c.Values(processorFlags...)) > 0 && len(c.Values(offloadFlags...)) == 0 && !c.IsHIP():
		return baseCommand.WithArgs("-mcpu=" + arch)
	}
	return baseCommand.WithArgs("--offload-arch=" + arch)
}
