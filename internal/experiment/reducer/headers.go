package reducer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/reduce"
	"github.com/rbisect/rbisect/plugins"
)

// System headers dominate the time of a small C++ or HIP build, so candidates with the same headers and flags as the
// best program share a precompiled header. This is a shortcut: the final result is tested without it.

// A preamble holds the inputs of a precompiled header, other than the optimization level and the toolchain.
type preamble struct{ directives, command string }

var (
	directivePattern   = regexp.MustCompile(`(?m)^#\s*(include|define|undef)\b.*\n`)
	conditionalPattern = regexp.MustCompile(`(?m)^#\s*if|\\$`)
)

// extractPreamble returns the preamble of p, or the zero value if a precompiled header cannot speed up its build.
func extractPreamble(p reduce.Program) preamble {
	if len(p.Files) != 1 || p.Link.Tool != "" {
		return preamble{}
	}
	file, argv := p.Files[0], listBuildCommands(p)[0]
	command, isLLVM := family.FindByProgram(argv[0], nil).ParseCommand(argv[0], argv[1:]).(llvm.Command)
	compilesQuickly := slices.Contains([]string{".c", ".cl", ".ll"}, path.Ext(file.Name))
	if !isLLVM || !command.IsDriver() || command.CountTargets() > 1 || compilesQuickly ||
		conditionalPattern.MatchString(file.Text) {
		return preamble{}
	}
	directives := strings.Join(directivePattern.FindAllString(file.Text, -1), "")
	if directives == "" && (!isOffloading(command) || command.Has("-nogpuinc")) {
		return preamble{}
	}
	isWarning := func(arg string) bool { return strings.HasPrefix(arg, "-W") }
	return preamble{directives, fmt.Sprint(slices.DeleteFunc(argv, isWarning))}
}

// A headerCache holds the precompiled headers of the best program.
type headerCache struct {
	mu       sync.Mutex
	preamble preamble
	program  reduce.Program
	// byChange maps a level or toolchain name to a function that returns its header. An unusable header has an empty
	// Hash.
	byChange map[string]func() (probe.Artifact, error)
}

// setBestProgram is called with each new best program, between two rounds of tests. The set of builds that use a
// precompiled header is therefore deterministic, and a second run finds them in the cache.
func (h *headerCache) setBestProgram(bestProgram reduce.Program) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if key := extractPreamble(bestProgram); key != h.preamble {
		h.preamble, h.program, h.byChange = key, bestProgram, map[string]func() (probe.Artifact, error){}
	}
}

// getHeader returns the precompiled header for program with change. Its Hash is empty if there is none.
func (c *checker) getHeader(
	ctx context.Context, program reduce.Program, change plugins.Change,
) (probe.Artifact, error) {
	h, point := &c.headers, cmp.Or(change.Level, change.Toolchain)
	h.mu.Lock()
	header := func() (probe.Artifact, error) { return probe.Artifact{}, nil }
	if key, bestProgram := h.preamble, h.program; key != (preamble{}) && key == extractPreamble(program) {
		if h.byChange[point] == nil {
			h.byChange[point] = sync.OnceValues(func() (probe.Artifact, error) {
				return c.precompileHeader(ctx, bestProgram, key, change)
			})
		}
		header = h.byChange[point]
	}
	h.mu.Unlock()
	return header()
}

// precompileHeader builds the header for key. It returns the zero value if using the header changes the verdict of
// bestProgram.
func (c *checker) precompileHeader(
	ctx context.Context, bestProgram reduce.Program, key preamble, change plugins.Change,
) (probe.Artifact, error) {
	const output = probe.ScratchDir + "/headers.pch"
	headers := bestProgram.WithText(0, key.directives)
	headers.Files[0].Name = "headers" + path.Ext(headers.Files[0].Name)
	headers.TemporaryFlags = append(slices.Clone(bestProgram.TemporaryFlags), "-S", "-Xclang", "-emit-pch", "-o", output)
	p, err := c.planProbe(headers, change)
	if err != nil {
		return probe.Artifact{}, err
	}
	p.Capture, p.Outputs = probe.CaptureOptions{}, []string{output}
	outcome, err := c.runner.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return probe.Artifact{}, err
	}
	header, _ := outcome.FindArtifact(output)
	build, err := c.buildWithHeader(ctx, header, bestProgram, change)
	isBaseline := cmp.Or(change.Level, change.Toolchain) == ""
	if err != nil || isBaseline && !c.classifyBuild(build).Interesting || !isBaseline && !c.isGood(build) {
		return probe.Artifact{}, err
	}
	return header, nil
}

// addHeader makes the compile step of p load header. Validation is disabled because header was built in another scratch
// directory.
func addHeader(p probe.Probe, header probe.Artifact) probe.Probe {
	if header.Hash != "" {
		p.Inputs = append(p.Inputs, header)
		p.Steps[0].Args = append(p.Steps[0].Args,
			"-Xclang", "-include-pch", "-Xclang", header.Path, "-Xclang", "-fno-validate-pch")
	}
	return p
}
