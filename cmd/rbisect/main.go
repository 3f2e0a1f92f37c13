// Command rbisect finds the optimization level, LLVM pass, ROCm release and library commit that make a build fail.
//
// rbisect also executes itself as a compiler wrapper, as a process supervisor and as a cache checker. The init
// functions of internal/exec/wrapper, internal/base/proc and store detect those modes, and exit before main runs.
package main

import (
	"os"

	"github.com/rbisect/rbisect/internal/ui/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr)) }
