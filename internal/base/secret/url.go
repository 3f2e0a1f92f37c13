package secret

import (
	"regexp"
	"strings"
)

var (
	// urlAfterScheme starts with a literal, so that the regexp engine skips quickly through large files.
	urlAfterScheme = regexp.MustCompile("://[^\\s\"<>`]+")
	queryParameter = regexp.MustCompile(`[?&]([\w.-]+)=([^&#'\\;)]+)`)
	// templateSyntax matches the substitutions of printf, shells and template languages.
	templateSyntax = regexp.MustCompile(`%s(:|$)|(^|:)'?\$([A-Z_][A-Z0-9_]*$|[({])|\{\w*\}|\{rbisect|\x00`)
)

// findUserInfo returns the user-info components of the URLs in text. It skips the user name of an SSH URL, which is
// needed to connect and is not secret.
func findUserInfo(text string) (matches []match) {
	const separator = "://"
	for offset := 0; ; {
		index := strings.Index(text[offset:], separator)
		if index < 0 {
			return matches
		}
		start := offset + index + len(separator)
		offset = start
		authority := text[start:]
		if end := strings.IndexAny(authority, "/ \t\r\n\"<>`"); end >= 0 {
			authority = authority[:end]
		}
		userInfo := authority[:max(0, strings.LastIndexByte(authority, '@'))]
		isSSHUser := strings.HasSuffix(text[:start], "ssh"+separator) && !strings.Contains(userInfo, ":")
		if userInfo != "" && userInfo != Placeholder && !isSSHUser && !templateSyntax.MatchString(userInfo) {
			matches = append(matches, match{start: start, end: start + len(userInfo)})
		}
	}
}

// findQueryCredentials returns the values of the query parameters in text whose names denote a credential.
func findQueryCredentials(text string) (matches []match) {
	for _, bounds := range urlAfterScheme.FindAllStringIndex(text, -1) {
		urlText := text[bounds[0]:bounds[1]]
		for _, groups := range queryParameter.FindAllStringSubmatchIndex(urlText, -1) {
			name, value := urlText[groups[2]:groups[3]], urlText[groups[4]:groups[5]]
			isSignature := (name == "sig" || strings.HasSuffix(name, "Signature")) && isPossibleValue(value)
			if (isSignature || isCredential(name, value)) && !templateSyntax.MatchString(value) {
				matches = append(matches, match{start: bounds[0] + groups[4], end: bounds[0] + groups[5]})
			}
		}
	}
	return matches
}

// StripUserInfo removes the user-info component from each URL in text, except the user name of an SSH URL.
func StripUserInfo(text string) string {
	matches := findUserInfo(text)
	for i := range matches {
		matches[i].end += len("@")
	}
	return replaceMatches(text, matches, func(match) string { return "" })
}
