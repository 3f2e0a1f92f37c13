package compilers

import (
	"slices"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// ListRequiredTools returns the sorted names of the tools to build for a repro that invokes programs.
func ListRequiredTools(programs []string, release toolchain.Toolchain) (tools []string) {
	for _, program := range programs {
		switch tool := family.IdentifyTool(program); {
		case !tool.Compiles:
		case release.Family == toolchain.GCC:
			tools = append(tools, gcc.GCC)
		case tool.Name == llvm.LLC || tool.Name == llvm.Opt:
			tools = append(tools, tool.Name)
		default:
			tools = append(tools, llvm.Clang, "lld")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tools)))
}

// BuildsClang reports whether the plan builds clang, which takes much longer than building only llc and opt.
func (p Plan) BuildsClang() bool { return slices.Contains(p.Needs.Tools, llvm.Clang) }
