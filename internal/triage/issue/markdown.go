package issue

import (
	"html"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/input/project"
)

// A block is a Markdown paragraph or code block.
type block struct {
	text   string
	isCode bool
	// heading is the heading of the enclosing section, and caption is the last line of the preceding paragraph.
	heading, caption string

	info, language string   // set for a fenced code block
	spans          []string // the code spans of a paragraph
	links          []Link
}

var (
	detailsTag = regexp.MustCompile(`(?im)^[ \t]*(</?details[^>]*>|<summary[^>]*>|</summary>)+|` +
		`(</summary>|</details>)[ \t]*$`)
	inlineTag = regexp.MustCompile(`(?i)</?(b|i|p|code|strong|em|summary)>`)
	preTag    = regexp.MustCompile(`(?is)<pre[^>]*>(?:<code[^>]*>)?\n?(.*?)(?:</code>)?</pre>`)
)

// whitespaceNormalizer reverts the line endings and no-break spaces that editors and browsers insert.
var whitespaceNormalizer = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")

// stripHTMLTags removes the details and pre tags from post, because Markdown does not parse fences inside them.
func stripHTMLTags(post string) string {
	post = whitespaceNormalizer.Replace(strings.TrimPrefix(post, "\ufeff"))
	post = preTag.ReplaceAllStringFunc(post, func(pre string) string {
		return "\n\n``````\n" + html.UnescapeString(preTag.FindStringSubmatch(pre)[1]) + "\n``````\n\n"
	})
	var lines []string
	for line := range strings.SplitSeq(post, "\n") {
		if detailsTag.MatchString(line) {
			line = "\n" + inlineTag.ReplaceAllString(detailsTag.ReplaceAllString(line, ""), "") + "\n"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func parseBlocks(post string) []block {
	source := []byte(fenceCode(fenceSessions(stripEmailQuoting(stripHTMLTags(post)))))
	var blocks []block
	var heading, caption string
	document := parser.New().Parse(source)
	_ = ast.Walk(document, func(node ast.Node, isEntering bool) (ast.WalkStatus, error) {
		lines := getSourceLines(node)
		if !isEntering || len(lines) == 0 {
			return ast.WalkContinue, nil
		}
		b := block{heading: heading, caption: caption}
		for _, line := range lines {
			b.text += strings.TrimSuffix(line.Str(source), "\n") + "\n"
		}
		switch node := node.(type) {
		case *ast.CodeBlock:
			b.isCode, b.info = true, node.Info.Str(source)
			b.language, _ = node.Language(source)
		case *ast.Heading:
			heading = strings.TrimSpace(b.text)
			caption = heading
			if len(blocks) == 0 && node.Level == 1 { // the heading is the title of a saved issue
				b.spans, _ = parseInlines(node, source)
				blocks = append(blocks, b)
			}
			return ast.WalkSkipChildren, nil
		default:
			b.spans, b.links = parseInlines(node, source)
		}
		caption = ""
		if !b.isCode {
			trimmedText := strings.TrimSpace(b.text)
			caption = trimmedText[strings.LastIndexByte(trimmedText, '\n')+1:]
		}
		blocks = append(blocks, b)
		return ast.WalkSkipChildren, nil
	})
	return blocks
}

// getSourceLines returns the lines of a leaf block, and nil for a container or an inline node.
func getSourceLines(node ast.Node) []text.Segment {
	switch node := node.(type) {
	case *ast.CodeBlock:
		return node.Value.Segments()
	case *ast.HTMLBlock:
		return node.Value.Segments()
	case ast.BlockNode:
		return node.Source()
	}
	return nil
}

func parseInlines(paragraph ast.Node, source []byte) (spans []string, links []Link) {
	getText := func(node ast.Node) (content string) {
		for child := node.FirstChild(); child != nil; child = child.NextSibling() {
			if textNode, ok := child.(*ast.Text); ok {
				content += textNode.Value.Str(source)
			}
		}
		return content
	}
	_ = ast.Walk(paragraph, func(node ast.Node, isEntering bool) (ast.WalkStatus, error) {
		if link, ok := node.(*ast.Link); ok && isEntering {
			links = append(links, Link{getText(link), link.Destination.Str(source)})
		} else if span, ok := node.(*ast.CodeSpan); ok && isEntering {
			spans = append(spans, span.Value.Value(source))
		}
		return ast.WalkContinue, nil
	})
	return spans, links
}

var (
	bareURL        = regexp.MustCompile(`(?:^|[\s<])(https?://[^\s<>]+)`)
	archivePattern = regexp.MustCompile(`(?i)\.(zip|tar|tgz|txz|gz|xz|bz2|zst)$`)
)

// IsArchive reports whether the link's name is that of an archive.
func (l Link) IsArchive() bool { return archivePattern.MatchString(l.Name) }

// FindAttachments returns the links in posts whose names identify an archive or a repro's input file.
func FindAttachments(posts []string) []Link {
	var links []Link
	for _, post := range posts {
		for _, b := range parseBlocks(post) {
			for _, match := range bareURL.FindAllStringSubmatch(b.text, -1) {
				b.links = append(b.links, Link{URL: match[1]})
			}
			for _, link := range b.links {
				for _, name := range []string{link.Name, path.Base(link.URL)} {
					link.Name = toLocalName(path.Base(name))
					if !b.isCode && (link.IsArchive() || isFileName(link.Name)) {
						links = append(links, link)
						break
					}
				}
			}
		}
	}
	return links
}

var fileToken = regexp.MustCompile(`[\w./+-]*\w`)

func isFileName(name string) bool {
	return project.IsBuildInput(name) || strings.Contains(name, ".") && llvm.IsSource(name) ||
		name == "compile_commands.json"
}

var (
	headComment = regexp.MustCompile(`^\s*(?://|#|;|/\*)[ \t=-]*(?i:file(?:name)?:\s*)?([\w./+-]+)[ \t=:-]*(?:\*/)?\s*$`)
	commandSpan = regexp.MustCompile("`[^`]* [^`]*`")
)

// findFileName returns the file name in b's info string, first line or caption. isCertain is false for a caption,
// because a caption may also introduce the file's output or an excerpt of it.
func (b block) findFileName(suffix string) (name string, isCertain bool) {
	firstLine, _, _ := strings.Cut(b.text, "\n")
	if match := headComment.FindStringSubmatch(firstLine); match != nil {
		firstLine = match[1]
	} else {
		firstLine = ""
	}
	for i, location := range []string{b.info, firstLine, commandSpan.ReplaceAllString(b.caption, "")} {
		tokens := fileToken.FindAllString(location, -1)
		for _, token := range slices.Backward(tokens) {
			if name := toLocalName(token); isFileName(name) && matchesLanguage(name, suffix) {
				return name, i < 2
			}
		}
	}
	return "", false
}
