package main

import (
	"slices"

	"github.com/rbisect/rbisect/plugins"
)

const tool = "julia"

type family struct{}

func (family) Describe() plugins.Dialect {
	// These flags select the code to run, its packages and its output files. Each takes a value.
	structuralFlags := []string{
		"-e", "--eval", "-E", "--print", "-L", "--load", "-m", "--module", "-J", "--sysimage", "-H", "--home",
		"--output-o", "--output-ji", "--output-bc", "--output-unopt-bc", "--output-asm", "--output-incremental",
	}
	// Julia's help shows most of these flags with "=", but "--check-bounds no" and "-O 2" also work. Flags with an
	// optional value, such as --project and --optimize, never consume the next argument.
	settings := []string{
		"-O", "-g", "-C", "--cpu-target", "-t", "--threads", "--gcthreads", "-p", "--procs", "--machine-file",
		"--bind-to",
		"--banner", "--bug-report", "--check-bounds", "--color", "--compile", "--compiled-modules", "--depwarn",
		"--handle-signals", "--heap-size-hint", "--history-file", "--inline", "--math-mode", "--permalloc-pkgimg",
		"--pkgimages", "--polly", "--startup-file", "--sysimage-native-code", "--trace-compile",
		"--warn-overwrite", "--warn-scope",
	}
	return plugins.Dialect{
		Tool:            tool,
		Suffixes:        []string{".jl"},
		Levels:          []string{"O0", "O1", "O2", "O3"},
		LevelFlags:      []string{"-O", "--optimize"},
		ValueFlags:      slices.Concat(structuralFlags, settings),
		StructuralFlags: slices.Concat(structuralFlags, []string{"--project"}),
		LLVMArgs:        "JULIA_LLVM_ARGS",
	}
}
