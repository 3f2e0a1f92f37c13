// Package reduce minimizes a program while an interestingness test passes. It does no I/O, and is independent of the
// compiler.
//
// It first keeps only the declarations that are reachable from the failure, which takes a few builds for a library of
// any size. It then removes syntactic constructs, from large to small.
package reduce

import (
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

// A Program is a set of source files and their build commands. Methods that change it return a copy.
type Program struct {
	Files []File
	// Link.Tool is "" if the files are only compiled.
	Link Command
	// TemporaryFlags lists the flags that are added to every compile command only during the reduction.
	TemporaryFlags []string
}

// A File is one source file.
type File struct {
	Name, Text string
	Compile    Command
}

// IsIR reports whether the file holds LLVM IR.
func (f File) IsIR() bool { return strings.HasSuffix(f.Name, ".ll") }

// A Command is a compiler command without its input and output files.
type Command struct {
	Tool string
	// Options groups each flag with its value.
	Options []Option
}

// An Option is a flag and its separate value, if it has one.
type Option struct {
	Args []string
	// Fixed is true if the option is never removed, like an optimization level or a GPU target, whose default differs
	// between machines.
	Fixed bool
	// SavesTime is true if builds are slower without the option, which is therefore removed only at the end of the
	// search.
	SavesTime bool
}

func (o Option) String() string { return strings.Join(o.Args, " ") }

// Flags returns the arguments of all options.
func (c Command) Flags() (args []string) {
	for _, option := range c.Options {
		args = append(args, option.Args...)
	}
	return args
}

// CountLines returns the total line count of p.Files.
func (p Program) CountLines() (lines int) {
	for _, file := range p.Files {
		lines += strings.Count(file.Text, "\n")
	}
	return lines
}

// WithText returns a copy of p in which Files[file] has the content text.
func (p Program) WithText(file int, text string) Program {
	p.Files = slices.Clone(p.Files)
	p.Files[file].Text = text
	return p
}

// computeWeight returns the size measure that every step of a search decreases, which guarantees termination. An
// identifier has a higher weight than a number or a keyword, because it needs a declaration.
func (p Program) computeWeight() int {
	weight := len(p.TemporaryFlags) + len(p.Link.Options)
	for _, file := range p.Files {
		weight += 1 + len(file.Compile.Options)
		if file.IsIR() {
			weight += len(file.Text)
		} else {
			weight += weighTokens(syntax.Lex(file.Text))
		}
	}
	return weight
}

func weighTokens(tokens []syntax.Token) int {
	weight := len(tokens)
	for _, token := range tokens {
		if token.IsName() || token.Kind == syntax.Literal {
			weight++
		}
	}
	return weight
}

// listOptionalFlags lists the distinct options that may be removed. Options with SavesTime are included only if atEnd.
func (p Program) listOptionalFlags(atEnd bool) (flags []string) {
	options := p.Link.Options
	for _, file := range p.Files {
		options = slices.Concat(options, file.Compile.Options)
	}
	for _, option := range options {
		if !option.Fixed && (atEnd || !option.SavesTime) && !slices.Contains(flags, option.String()) {
			flags = append(flags, option.String())
		}
	}
	return flags
}

func (p Program) withoutFlags(flags []string) Program {
	removeFlags := func(c Command) Command {
		isDropped := func(o Option) bool { return slices.Contains(flags, o.String()) }
		c.Options = slices.DeleteFunc(slices.Clone(c.Options), isDropped)
		return c
	}
	p.Files, p.Link = slices.Clone(p.Files), removeFlags(p.Link)
	for i := range p.Files {
		p.Files[i].Compile = removeFlags(p.Files[i].Compile)
	}
	return p
}
