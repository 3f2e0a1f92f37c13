// Package axes is the table of built-in axes. To add an axis, create a directory under plugins and add a row.
package axes

import (
	"cmp"
	"slices"

	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/arch"
	"github.com/rbisect/rbisect/plugins/commit"
	"github.com/rbisect/rbisect/plugins/flags"
	"github.com/rbisect/rbisect/plugins/opt"
	"github.com/rbisect/rbisect/plugins/pass"
	"github.com/rbisect/rbisect/plugins/toolchain"
)

// The names of the built-in axes.
var (
	Opt       = opt.Axis{}.Name()
	Arch      = arch.Axis{}.Name()
	Flags     = flags.Axis{}.Name()
	Pass      = pass.Axis{}.Name()
	Toolchain = toolchain.Axis{}.Name()
	Commit    = commit.Axis{}.Name()
)

// Compiler is the name of the axis of the compiler's commits. A choice or a plugin's axis may have this name if the
// settings name no compiler source.
const Compiler = "compiler"

// Options are the settings that the built-in axes depend on.
type Options struct {
	// Archs and Toolchains list the GPU targets and the toolchains that the user specified.
	Archs, Toolchains []string
	// IsLibraryRequested is true if the user specified the library, one of its revisions, or its axis.
	IsLibraryRequested bool
	// FixCommit and FixToolchain are parts of the fix that rbisect verify tests.
	FixCommit, FixToolchain string
	// Compiler is the compiler axis, or nil if there is no compiler source.
	Compiler plugins.Axis
	// HasCompilerRange is true if the user specified both the good and the bad commit of the compiler.
	HasCompilerRange bool
}

// An Entry is one row of the table of axes.
type Entry struct {
	plugins.Axis
	// Title is the heading of the axis's section in a report. The default is its name.
	Title string
	// DependsOn names the axes whose findings this one reads. They are searched first, and are selected with it.
	DependsOn []string
	// VerifyMode is how rbisect verify runs the axis.
	VerifyMode VerifyMode
	// IsRequired is true if the user specified the axis's points, so the fix must pass at each point.
	IsRequired bool
}

// A VerifyMode specifies how rbisect verify runs an axis.
type VerifyMode int

// The values of VerifyMode.
const (
	Compare   VerifyMode = iota // build each point without the fix and with it
	SearchFix                   // the fix is a point of the axis, which finds where the failure ends
	Skip
)

// NewTable returns the built-in axes, in the report's order.
func NewTable(o Options) []Entry {
	toolchainMode, commitMode := Compare, Skip
	if o.FixToolchain != "" {
		toolchainMode = SearchFix
	}
	if o.FixCommit != "" {
		commitMode = SearchFix
	}
	// The pass and toolchain axes are cheap relative to one compiler build. They supply the suspects, the IR reproducer
	// and the commit range.
	compilerDependencies := []string{Pass, Toolchain}
	if o.HasCompilerRange {
		compilerDependencies = []string{Pass}
	}
	return slices.DeleteFunc([]Entry{
		{Axis: opt.Axis{}, Title: "Levels"},
		{Axis: arch.Axis{Archs: o.Archs}, Title: "GPUs", IsRequired: len(o.Archs) > 0},
		{Axis: flags.Axis{}, Title: "Flags", VerifyMode: Skip},
		{Axis: pass.Axis{}, Title: "The pass", VerifyMode: Skip},
		{Axis: toolchain.Axis{}, Title: "Toolchains", VerifyMode: toolchainMode, IsRequired: len(o.Toolchains) > 0},
		{Axis: commit.Axis{Requested: o.IsLibraryRequested, Fix: o.FixCommit}, Title: "The commit", VerifyMode: commitMode},
		{Axis: o.Compiler, DependsOn: compilerDependencies, VerifyMode: Skip},
	}, func(entry Entry) bool { return entry.Axis == nil })
}

// SelectEntries returns the entries of table that are in names, and their dependencies. With no names, it returns
// table.
func SelectEntries(table []Entry, names []string) []Entry {
	if len(names) == 0 {
		return table
	}
	names = slices.Clone(names)
	for _, entry := range slices.Backward(table) { // an entry follows its dependencies
		if slices.Contains(names, entry.Name()) {
			names = append(names, entry.DependsOn...)
		}
	}
	return slices.DeleteFunc(slices.Clone(table), func(entry Entry) bool { return !slices.Contains(names, entry.Name()) })
}

// Names returns the names of the built-in axes that are always available.
func Names() []string {
	var names []string
	for _, entry := range NewTable(Options{}) {
		names = append(names, entry.Name())
	}
	return names
}

// Title returns the title of the axis with name, which need not be built in.
func Title(name string) string {
	if i := slices.Index(Names(), name); i >= 0 {
		return NewTable(Options{})[i].Title
	}
	return name
}

// CompareNames orders axis names as a report does. Choices and plugins' axes precede the built-in ones.
func CompareNames(a, b string) int {
	names := append(Names(), Compiler)
	return cmp.Or(cmp.Compare(slices.Index(names, a), slices.Index(names, b)), cmp.Compare(a, b))
}
