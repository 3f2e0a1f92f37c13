package llvm

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler"
)

// irInputs holds the IR files that one command compiles.
type irInputs struct {
	*compiler.Run
	command   Command
	files     []string
	stdinFile string // the saved standard input, or "" if the command does not read it
}

// prepareInputs lists the IR inputs of command. If command reads standard input, it saves that to a file, so that
// the input can be inspected, edited and read again.
func prepareInputs(run *compiler.Run, command Command) (in irInputs, err error) {
	in = irInputs{Run: run, command: command}
	if readsStdin(command) {
		if in.stdinFile, err = run.SaveStdin(); err != nil {
			return in, err
		}
	}
	for _, source := range command.Sources() {
		if suffix := filepath.Ext(source); suffix == ".ll" || suffix == ".bc" {
			in.files = append(in.files, run.Abs(source))
		}
	}
	if in.stdinFile != "" && (command.Tool == LLC || command.Tool == Opt) {
		in.files = append(in.files, in.stdinFile)
	}
	return in, nil
}

func readsStdin(command Command) bool {
	inputs := command.Inputs()
	return slices.Contains(inputs, "-") || len(inputs) == 0 && !command.IsDriver()
}

// findArch returns the GPU that the IR specifies. It returns "" if the IR specifies none, or the command specifies one.
func (in irInputs) findArch() string {
	if len(in.command.Archs()) > 0 {
		return ""
	}
	for _, file := range in.files {
		text, _ := os.ReadFile(file)
		if arch := ParseIRArch(text); arch != "" {
			return arch
		}
	}
	return ""
}

// retargetFiles rewrites the private copy of each IR file whose attributes specify a GPU other than Edits.Arch. If that
// is impossible, setupError is the reason.
func (in irInputs) retargetFiles() (setupError string, err error) {
	arch := in.Edits.Arch
	if arch == "" {
		return "", nil
	}
	for _, file := range in.files {
		text, err := in.readAsText(file)
		switch inputArch := ParseIRArch(text); {
		case errors.Is(err, os.ErrNotExist):
		case err != nil:
			return "the bitcode cannot be read, to build it for " + arch, nil //nolint:nilerr // untestable, not fatal
		case inputArch == "" || inputArch == gpu.StripFeatures(arch):
		case file != in.stdinFile && !in.IsPrivate(file):
			return file + " is tied to " + inputArch + ", and lies outside the repro", nil
		default:
			if err := os.WriteFile(file, retargetIR(text, arch), 0o600); err != nil {
				return "", err
			}
		}
	}
	return "", nil
}

// readAsText returns the IR in file as text, which LLVM's tools accept regardless of the file's suffix.
func (in irInputs) readAsText(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil || !isBitcode(data) {
		return data, err
	}
	program, args := in.Toolchain.Program(Opt), []string{"-S", file}
	if program == "" {
		program = in.Toolchain.Program(CC1)
		args = []string{
			"-cc1", "-triple", "amdgcn-amd-amdhsa", "-emit-llvm", "-disable-llvm-passes", "-x", "ir", file, "-o", "-",
		}
	}
	var text bytes.Buffer
	status, err := in.ExecuteProgram(compiler.Program{Path: program, Args: args, Stdout: &text, Stderr: func([]byte) {}})
	if err == nil && !status.OK() {
		err = errors.New(status.String())
	}
	return text.Bytes(), err
}

// isBitcode reports whether data is bitcode, either raw or inside one of clang's offload bundles.
func isBitcode(data []byte) bool {
	magicPrefixes := []string{"BC\xc0\xde", "__CLANG_OFFLOAD_BUNDLE__", "CCOB", "\x7fELF"}
	return slices.ContainsFunc(magicPrefixes, func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) })
}
