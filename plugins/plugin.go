package plugins

import "context"

// A Plugin lists the components that one executable adds to rbisect. Any list may be empty.
type Plugin struct {
	Axes     []Axis
	Families []Family
	Judges   []Judge
}

// A Family is a kind of toolchain, identified by one program.
type Family interface {
	Describe() Dialect
	// Discover returns the family's toolchains: those in directories, and any others that it can locate. A toolchain in
	// directories is named after its directory.
	Discover(ctx context.Context, directories []string) ([]Toolchain, error)
}

// A Dialect describes the command line of a family's program, so that the built-in axes can edit it. Flags come first.
// The first positional argument is the source file, and later arguments are passed to the source program.
type Dialect struct {
	Tool       string   `wire:"tool"`        // the name of the program and of the family
	Suffixes   []string `wire:"suffixes"`    // the extensions of its source files, such as ".jl"
	Levels     []string `wire:"levels"`      // flags without the leading dash, such as "O2"
	LevelFlags []string `wire:"level_flags"` // flags that set the level, such as "-O"; "=" is optional
	ValueFlags []string `wire:"value_flags"` // the flags that take the next argument as their value
	// StructuralFlags lists the flags that select what to run. The flags axis never removes them.
	StructuralFlags []string `wire:"structural"`
	// LLVMArgs is the environment variable from which the program reads LLVM options, or "" if there is none.
	LLVMArgs string `wire:"llvm_args"`
}

// A Toolchain is one release of a family.
type Toolchain struct {
	Name    string   `wire:"name"`
	Version string   `wire:"version"`
	Root    string   `wire:"root"`    // the installation directory
	Program string   `wire:"program"` // the path of its Dialect.Tool
	Env     []string `wire:"env"`     // environment variables for its builds, as NAME=value
	// Files lists other files that affect its results, such as a package manifest. A change to one invalidates the
	// cached results.
	Files []string `wire:"files"`
}

// A Judge parses failures from a command's output.
type Judge interface {
	// Judge is called for each compiler command, program and script, and must be deterministic. If it returns no
	// problems, the other judges and rbisect's built-in parsers classify result.
	Judge(ctx context.Context, result Result) ([]Problem, error)
}

// A Result is the exit status and output of one command.
type Result struct {
	Tool   string   `wire:"tool"` // the compiler, such as "clang++"; empty for a program or a script
	Args   []string `wire:"args"`
	Exit   int      `wire:"exit"`
	Signal string   `wire:"signal"` // the signal that terminated it, such as "SIGSEGV"
	Output string   `wire:"output"` // the head and the tail of its output
}

// A Problem is a failure that a judge found. Two problems are the same failure if their messages differ only in paths
// and numbers.
type Problem struct {
	Message   string   `wire:"message"`
	Excerpt   string   `wire:"excerpt"` // the verbatim output
	Locations []string `wire:"places"`  // source locations, as file:line
	Crash     bool     `wire:"crash"`   // the command crashed
	// IsSetupError is true for an environment error, such as a missing package. The point is then untestable.
	IsSetupError bool `wire:"set_up"`
}
