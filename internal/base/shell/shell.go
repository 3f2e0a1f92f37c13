// Package shell converts between argument lists and shell commands.
package shell

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var safeToken = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// QuoteToken quotes token so that the shell parses it as one literal argument.
func QuoteToken(token string) string {
	if safeToken.MatchString(token) {
		return token
	}
	return "'" + strings.ReplaceAll(token, "'", `'\''`) + "'"
}

// JoinArgs returns the command that runs args.
func JoinArgs(args []string) string { return JoinWith(QuoteToken, args) }

// JoinWith is Join with a custom quoteToken function.
func JoinWith(quoteToken func(string) string, args []string) string {
	tokens := make([]string, len(args))
	for i, arg := range args {
		tokens[i] = quoteToken(arg)
	}
	return strings.Join(tokens, " ")
}

// FormatAssignments formats env, a list of NAME=value entries, as a command prefix with a space after each entry.
func FormatAssignments(env []string) string { return FormatAssignmentsWith(QuoteToken, env) }

// FormatAssignmentsWith is FormatAssignments with a custom quoteToken function for the values.
func FormatAssignmentsWith(quoteToken func(string) string, env []string) string {
	var text strings.Builder
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		text.WriteString(name + "=" + quoteToken(value) + " ")
	}
	return text.String()
}

func parseScript(command string) (*syntax.File, error) {
	return syntax.NewParser().Parse(strings.NewReader(command), "")
}

// builtins are the shell commands that have no equivalent executable.
var builtins = []string{".", ":", "source", "cd", "exec", "exit", "eval", "command", "ulimit", "set", "umask", "type"}

var noBreakSpaceBeforeFlag = regexp.MustCompile(`\x{a0}-`)

// ParseCommand returns the arguments that run command. A command of literal tokens runs directly, and any other in a
// shell.
func ParseCommand(command string) ([]string, error) {
	file, err := parseScript(command)
	if err != nil {
		return nil, err
	}
	if noBreakSpaceBeforeFlag.MatchString(command) {
		return nil, errors.New(
			"it has a no-break space before a flag, perhaps from a web page; type a plain space there")
	}
	if tokens := extractLiteralTokens(file); len(tokens) > 0 && !slices.Contains(builtins, tokens[0]) {
		return tokens, nil
	}
	_, posixErr := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(command), "")
	if posixErr != nil || slices.Contains(ListPrograms(command), "source") || hasBashExpansion(file) ||
		strings.Contains(command, "[[") || strings.Contains(command, "pipefail") {
		return []string{"bash", "-c", command}, nil //nolint:nilerr // a command that POSIX sh rejects needs bash
	}
	return []string{"sh", "-c", command}, nil
}

// hasBashExpansion reports whether file contains {a,b} or $'\t', which sh accepts but does not expand.
func hasBashExpansion(file *syntax.File) bool {
	found := false
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.SglQuoted:
			found = found || node.Dollar
		case *syntax.Word:
			wordCopy := *node
			syntax.SplitBraces(&wordCopy)
			found = found || slices.ContainsFunc(wordCopy.Parts, func(part syntax.WordPart) bool {
				_, ok := part.(*syntax.BraceExp)
				return ok
			})
		}
		return !found
	})
	return found
}

// SplitTokens splits line as a shell would, without expansion.
func SplitTokens(line string) ([]string, error) {
	var tokens []string
	for token, err := range syntax.NewParser().WordsSeq(strings.NewReader(line)) {
		if err != nil {
			return nil, err
		}
		var text strings.Builder
		for _, part := range token.Parts {
			switch part := part.(type) {
			case *syntax.SglQuoted:
				text.WriteString(part.Value)
			case *syntax.DblQuoted:
				text.WriteString(line[part.Left.Offset()+1 : part.Right.Offset()])
			default:
				text.WriteString(line[part.Pos().Offset():part.End().Offset()])
			}
		}
		tokens = append(tokens, text.String())
	}
	return tokens, nil
}

// FormatCommand returns the command for args. It is the inverse of ParseCommand.
func FormatCommand(args []string) string {
	if len(args) == 3 && args[0] == "sh" && args[1] == "-c" && !strings.ContainsAny(args[2], ";|\n") {
		return args[2]
	}
	return JoinArgs(args)
}

func extractLiteralTokens(file *syntax.File) []string {
	if len(file.Stmts) != 1 {
		return nil
	}
	statement := file.Stmts[0]
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 || len(statement.Redirs) > 0 || statement.Background || statement.Negated {
		return nil
	}
	isLiteral := true
	for _, token := range call.Args {
		syntax.Walk(token, func(node syntax.Node) bool {
			switch node := node.(type) {
			case nil, *syntax.Word, *syntax.SglQuoted, *syntax.DblQuoted:
			case *syntax.Lit:
				isLiteral = isLiteral && !strings.ContainsAny(node.Value, "*?[~{")
			default:
				isLiteral = false
			}
			return isLiteral
		})
	}
	if !isLiteral {
		return nil
	}
	tokens, _ := expand.Fields(&expand.Config{}, call.Args...)
	return tokens
}

// ListPrograms returns the programs that script invokes, in order.
func ListPrograms(script string) []string {
	file, err := parseScript(script)
	if err != nil {
		return nil
	}
	var programs []string
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() != "" {
			programs = append(programs, call.Args[0].Lit())
		}
		return true
	})
	return programs
}
