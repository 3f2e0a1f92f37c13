package issue

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func printShellNode(node syntax.Node) string {
	var text strings.Builder
	_ = syntax.NewPrinter(syntax.SingleLine(true)).Print(&text, node)
	return strings.ReplaceAll(text.String(), "\\\n", "")
}

// unquotedPipeline matches an opt pipeline with brackets that are shell metacharacters. Reporters often omit the
// quotes.
var unquotedPipeline = regexp.MustCompile(`( --?passes=)([\w,-]+[<(][\w,;=<>()-]*[>)])`)

// parseCommands flattens the lists and pipelines in text. It returns nil if text is not valid shell syntax.
func parseCommands(text string) []command {
	file, err := syntax.NewParser().Parse(strings.NewReader(unquotedPipeline.ReplaceAllString(text, "$1'$2'")), "")
	if err != nil {
		return nil
	}
	var commands []command
	var visitStatement func(statement *syntax.Stmt)
	visitStatement = func(statement *syntax.Stmt) {
		switch node := statement.Cmd.(type) {
		case *syntax.BinaryCmd:
			visitStatement(node.X)
			if len(commands) > 0 && (node.Op == syntax.Pipe || node.Op == syntax.PipeAll) {
				commands[len(commands)-1].isPiped = true
			}
			if node.Op != syntax.OrStmt {
				visitStatement(node.Y)
			}
		case *syntax.TimeClause:
			if node.Stmt != nil {
				visitStatement(node.Stmt)
			}
		case *syntax.DeclClause:
			variables := strings.TrimPrefix(printShellNode(node), node.Variant.Value+" ")
			commands = append(commands, command{args: []string{"export", variables}})
		case *syntax.CallExpr:
			commands = append(commands, parseSimpleCommand(node, statement.Redirs))
		}
	}
	for _, statement := range file.Stmts {
		visitStatement(statement)
	}
	return convertPipesToInput(commands)
}

// convertPipesToInput replaces each pipe from cat or echo with a redirection or input text on the next command.
func convertPipesToInput(commands []command) []command {
	for i := len(commands) - 2; i >= 0; i-- {
		switch c, next := commands[i], &commands[i+1]; {
		case !c.isPiped:
			continue
		case c.text != "":
			next.text = c.text
		case c.args[0] == "cat" && len(c.args) == 2:
			next.redirects = slices.Insert(next.redirects, 0, "<"+c.args[1])
		default:
			continue
		}
		commands = slices.Delete(commands, i, i+1)
	}
	return commands
}

// customBuildSuffix matches the suffix in the name of a locally built compiler, such as clang-trunk.
const customBuildSuffix = `-?(?:tk|trunk|tot|main|git|dev|new|old|latest|assertions|debug|\d[\d.]*)|\.exe`

var (
	launcherPattern   = regexp.MustCompile(`^((\S*/)?(not|time|env|timeout|sudo|ccache))$`)
	launcherArgument  = regexp.MustCompile(`^(-.*|[\d.]+[smh]?|(SIG)?(KILL|TERM))$`)
	assignmentPattern = regexp.MustCompile(`^\w+=`)
	customBuildName   = regexp.MustCompile(
		`^((?:amd)?clang(?:\+\+)?|hipcc|llc|opt|gcc|g\+\+)(?:` + customBuildSuffix + `)$`)
	compilerVariables = map[string]string{
		"$CC": "clang", "${CC}": "clang", "$CXX": "clang++", "${CXX}": "clang++", "$HIPCC": "hipcc", "${HIPCC}": "hipcc",
	}
	quotedText = regexp.MustCompile(`^(?:'([^']*)'|"([^"$\\]*)")$`)
)

// stripLauncher removes launcher programs, such as time, from c, and normalizes the compiler's name.
func (c command) stripLauncher() command {
	for hasLauncher := false; len(c.args) > 1; c.args, hasLauncher = c.args[1:], true {
		if arg := c.args[0]; hasLauncher && assignmentPattern.MatchString(arg) {
			c.assignments = append(c.assignments, arg)
		} else if !launcherPattern.MatchString(arg) && (!hasLauncher || !launcherArgument.MatchString(arg)) {
			break
		}
	}
	if arg := strings.Trim(c.args[0], `"'`); !strings.ContainsAny(arg, ` $"'`) && arg != "" {
		c.args[0] = arg
	}
	if match := customBuildName.FindStringSubmatch(c.program()); match != nil && c.compiler().Tool == "" {
		c.args[0] = match[1]
	} else if name, ok := compilerVariables[c.args[0]]; ok {
		c.args[0] = name
	}
	return c
}

func parseSimpleCommand(call *syntax.CallExpr, redirects []*syntax.Redirect) (c command) {
	for _, assign := range call.Assigns {
		c.assignments = append(c.assignments, printShellNode(assign))
	}
	for _, arg := range call.Args {
		c.args = append(c.args, printShellNode(arg))
	}
	if len(c.args) == 0 {
		c.assignments, c.args = nil, append([]string{"export"}, c.assignments...)
	}
	match := quotedText.FindStringSubmatch(c.args[len(c.args)-1])
	if match != nil && c.args[0] == "echo" && len(c.args) == 2 {
		c.text = match[1] + match[2] + "\n"
	}
	target := ""
	for _, redirect := range redirects {
		switch {
		case redirect.Hdoc != nil:
			c.text = printShellNode(redirect.Hdoc)
		case redirect.N != nil && redirect.N.Value == "2" || redirect.Op != syntax.RdrIn && redirect.Op != syntax.RdrOut:
		default:
			c.redirects = append(c.redirects, redirect.Op.String()+printShellNode(redirect.Word))
			if redirect.Op == syntax.RdrOut {
				target = printShellNode(redirect.Word)
			}
		}
	}
	c = c.stripLauncher()
	if c.text != "" && !c.isCompiler() {
		c.outputFile = toLocalName(target)
	}
	return c
}
