package render

import (
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/plugins"
)

var markupInputs = []string{
	"@someone fixes #1, GH-2, owner/repo#3, !4, ~bug and %5",
	"[a](https://example.com) www.example.com me@example.com <b>bold</b> *x* _y_",
	"```\n@someone\n````\n</details>\n# heading",
	"\n/close\n::set-output name=a::b\r/assign",
	"~~~\n    ```\n\x1b[2J&#64;someone",
	"- item\n1. item",
	"\\",
}

// makeInjectedReport returns a report with input in every field that an issue's author or a compiler controls.
func makeInjectedReport(input string) *bisect.Report {
	finding := plugins.Finding{
		Summary: input,
		Notes:   []string{input},
		Points:  plugins.Points{{Name: input, Verdict: plugins.Bad}},
		Repeat:  []plugins.Repeat{{Point: input, Command: input}},
	}
	return &bisect.Report{
		Status: bisect.Reproduced,
		Repro:  input,
		Notes:  []string{input},
		Failures: []bisect.Failure{
			{
				Message: input,
				Summary: input,
				Excerpt: input,
				Command: input,
				Advice:  bisect.Advice{Workarounds: []string{input, input}},
				Places:  []string{input},
				Axes:    map[string]plugins.Finding{"opt": finding},
			},
		},
	}
}

var (
	activeReferencePattern = regexp.MustCompile(`@\w|[#!%~]\d|(?i:\bgh-\d)`)
	expectedBoldPattern    = regexp.MustCompile(`\A\*\*|(?m)^- \*\*\w+:\*\*`)
	expectedHTMLPattern    = regexp.MustCompile(`^(<details><summary>[\w ]+</summary>|</details>)\n?$`)
)

func FuzzMarkdownStaysText(f *testing.F) {
	for _, input := range markupInputs {
		f.Add(input)
	}
	gfmParser := parser.New(parser.WithExtensions(extension.NewGFMParser()))
	f.Fuzz(func(t *testing.T, input string) {
		for _, comment := range []string{
			FormatMarkdown(makeInjectedReport(input), CommentLimit),
			FormatMarkdownError(input, input), FormatMarkdownProgress(1, []string{input}),
		} {
			if regexp.MustCompile(`(?m)^(/|::)`).MatchString(comment) {
				t.Errorf("a line is a command:\n%s", comment)
			}
			source, prose, emphasisCount := []byte(comment), "", 0
			_ = ast.Walk(gfmParser.Parse(source), func(node ast.Node, isEntering bool) (ast.WalkStatus, error) {
				switch node := node.(type) {
				case *ast.Document, *ast.Paragraph, *ast.List, *ast.ListItem, *ast.Heading:
					prose += "\n"
				case *ast.CodeBlock:
					if node.CodeBlockKind != ast.CodeBlockKindFenced {
						t.Errorf("the comment has an indented code block:\n%s", comment)
					}
					prose += "\n"
				case *ast.Emphasis, *ast.Strong:
					emphasisCount++
				case *ast.Text:
					if isEntering {
						prose += node.Value.Str(source)
					}
				case *ast.RawHTML:
					if node.Value.Str(source) != "<br>" {
						t.Errorf("the comment has unexpected HTML:\n%s", comment)
					}
				case *ast.HTMLBlock:
					if !expectedHTMLPattern.Match(node.Value.Bytes(source)) {
						t.Errorf("the comment has unexpected HTML:\n%s", comment)
					}
				default:
					t.Errorf("the comment has a %s:\n%s", node.Kind(), comment)
				}
				return ast.WalkContinue, nil
			})
			if activeReferencePattern.MatchString(strings.ReplaceAll(prose, `\`, "")) ||
				emphasisCount > 2*len(expectedBoldPattern.FindAllString(comment, -1)) {
				t.Errorf("the comment has a reference, or emphasis outside its headline and labels:\n%s", comment)
			}
		}
	})
}

func TestMarkdownTruncationKeepsOverview(t *testing.T) {
	report := makeInjectedReport("the answer")
	report.Failures[0].Excerpt = strings.Repeat("a long line of a log\n", 10_000)
	comment := FormatMarkdown(report, CommentLimit)
	if len(comment) > CommentLimit || !strings.Contains(comment, "#### the answer") ||
		!strings.Contains(comment, "left out") ||
		!strings.Contains(comment, "Commands that repeat") {
		t.Errorf("the comment has %d bytes:\n%.2000s", len(comment), comment)
	}
}
