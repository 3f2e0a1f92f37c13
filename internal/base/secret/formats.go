package secret

import "regexp"

// tokenFormats match the credentials that are recognizable without a name. If a pattern has a group, only the group is
// the credential. Each pattern starts with a literal, so that the regexp engine skips quickly through large files.
var tokenFormats = []*regexp.Regexp{
	regexp.MustCompile(`gh[opsur]_[A-Za-z0-9]{30,}`),                              // GitHub
	regexp.MustCompile(`github_pat_\w{30,}`),                                      // GitHub, fine-grained
	regexp.MustCompile(`gl(?:pat|cbt|dt|rt|ptt|oas)-[\w-]{20,}(?:\.[\w-]+)*`),     // GitLab
	regexp.MustCompile(`A[KS]IA[A-Z0-9]{16}\b`),                                   // AWS
	regexp.MustCompile(`AIza[\w-]{35}`),                                           // Google
	regexp.MustCompile(`xox[abeprs]-[\w-]{20,}`),                                  // Slack
	regexp.MustCompile(`hf_[A-Za-z0-9]{34,}`),                                     // Hugging Face
	regexp.MustCompile(`npm_[A-Za-z0-9]{36,}`),                                    // npm
	regexp.MustCompile(`pypi-AgE[\w-]{30,}`),                                      // PyPI
	regexp.MustCompile(`sk-(?:ant|proj)-[\w-]{30,}`),                              // Anthropic, OpenAI
	regexp.MustCompile(`eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}`),                   // JSON Web Token
	regexp.MustCompile(`Authorization: (?i:bearer|basic|token) ([\w.~+/=-]{8,})`), // HTTP header
	regexp.MustCompile(`authorization: (?i:bearer|basic|token) ([\w.~+/=-]{8,})`), // HTTP/2 header
	regexp.MustCompile(`PRIVATE-TOKEN: ([\w.-]{8,})`),                             // GitLab's header
	regexp.MustCompile(`JOB-TOKEN: ([\w.-]{8,})`),                                 // GitLab CI's header
	regexp.MustCompile(`PRIVATE KEY-----\s+((?:[A-Za-z0-9+/=]{40,}\s+)*[A-Za-z0-9+/=]{4,})`),
}

// findTokenFormats returns the substrings of text that match tokenFormats and do not continue an identifier.
func findTokenFormats(text string) (matches []match) {
	for _, format := range tokenFormats {
		for _, groups := range format.FindAllStringSubmatchIndex(text, -1) {
			start, end := groups[len(groups)-2], groups[len(groups)-1]
			if !isWordByteAt(text, groups[0]-1) && text[start:end] != Placeholder {
				matches = append(matches, match{start: start, end: end})
			}
		}
	}
	return matches
}

// isWordByteAt reports whether text[index] exists and is an ASCII letter, a digit or an underscore.
func isWordByteAt(text string, index int) bool {
	if index < 0 || index >= len(text) {
		return false
	}
	b := text[index]
	return b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}
