package git

import (
	"regexp"
	"slices"
	"strings"
)

var tokenPattern = regexp.MustCompile(`\w+|\s+|.`)

// A tokenEdit replaces the tokens of a line in the half-open range from start to end.
type tokenEdit struct {
	start, end int
	tokens     []string
}

// diffTokens returns the single range of tokens in which from and to differ.
func diffTokens(from, to []string) tokenEdit {
	start, suffixLength := 0, 0
	for start < min(len(from), len(to)) && from[start] == to[start] {
		start++
	}
	for start+suffixLength < min(len(from), len(to)) && from[len(from)-1-suffixLength] == to[len(to)-1-suffixLength] {
		suffixLength++
	}
	return tokenEdit{start, len(from) - suffixLength, to[start : len(to)-suffixLength]}
}

// mergeTokens merges a and b, two edits of the line base, if they change disjoint ranges of tokens, as when a later
// commit has renamed an identifier on the line.
func mergeTokens(base, a, b string) (mergedLine string, isClean bool) {
	tokens := tokenPattern.FindAllString(base, -1)
	firstEdit := diffTokens(tokens, tokenPattern.FindAllString(a, -1))
	secondEdit := diffTokens(tokens, tokenPattern.FindAllString(b, -1))
	if firstEdit.start > secondEdit.start {
		firstEdit, secondEdit = secondEdit, firstEdit
	}
	if firstEdit.end >= secondEdit.start {
		return "", false
	}
	tokens = slices.Replace(tokens, secondEdit.start, secondEdit.end, secondEdit.tokens...)
	return strings.Join(slices.Replace(tokens, firstEdit.start, firstEdit.end, firstEdit.tokens...), ""), true
}

// mergeWithinLines merges each single-line hunk of incomingHunks into the hunk of appliedHunks for the same line, where
// possible. It returns the remaining hunks of incomingHunks.
func mergeWithinLines(lines []string, appliedHunks, incomingHunks []Hunk) []Hunk {
	isOneLine := func(hunk Hunk) bool { return !hunk.IsEntireFile && hunk.End == hunk.Start+1 && len(hunk.Lines) == 1 }
	return slices.DeleteFunc(incomingHunks, func(hunk Hunk) bool {
		i := slices.IndexFunc(appliedHunks, func(other Hunk) bool { return isOneLine(other) && other.Start == hunk.Start })
		if i < 0 || !isOneLine(hunk) {
			return false
		}
		mergedLine, isClean := mergeTokens(lines[hunk.Start], appliedHunks[i].Lines[0], hunk.Lines[0])
		if isClean {
			appliedHunks[i].Lines = []string{mergedLine}
		}
		return isClean
	})
}
