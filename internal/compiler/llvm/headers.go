package llvm

import (
	"slices"
	"strings"
)

var unescapeHeader = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// parseHeaderList parses includeFileText, the content of clang's header include file. It returns the headers sorted and
// deduplicated.
func parseHeaderList(includeFileText string) (headers []string) {
	for line := range strings.Lines(includeFileText) {
		headers = append(headers, unescapeHeader.Replace(strings.TrimSuffix(line, "\n")))
	}
	slices.Sort(headers)
	return slices.Compact(headers)
}
