package secret

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// expansionMarker represents a shell expansion in an argument whose other parts are literal.
const expansionMarker = "\x00"

var (
	assignmentPattern = regexp.MustCompile(`(?s)^(?:-D|--?)?([A-Za-z_][\w.-]*)(?::[A-Z]+)?=(.*)$`)
	stringLiteral     = regexp.MustCompile(`^\\*"(.*?)\\*"$`) // as in -DAPI_TOKEN="value"
	nonIdentifier     = regexp.MustCompile(`^\d|\W`)
	unquotedEscape    = regexp.MustCompile(`(?s)\\(.)`)
	doubleQuoteEscape = regexp.MustCompile("\\\\([\"$`\\\\])")
)

// AddVariable registers the credentials in one variable or option: its value if name denotes a credential, and
// otherwise those of the URLs and flags in its value.
func (r *Redactor) AddVariable(name, value string) {
	r.addAssignment(name, value)
	if !strings.HasPrefix(value, "-") {
		return
	}
	for flag := range strings.FieldsSeq(value) {
		if groups := assignmentPattern.FindStringSubmatch(flag); groups != nil && strings.HasPrefix(flag, "-") {
			r.addAssignment(groups[1], groups[2])
		}
	}
}

func (r *Redactor) addAssignment(name, value string) {
	if groups := stringLiteral.FindStringSubmatch(value); groups != nil {
		value = groups[1]
	}
	if isCredential(name, value) {
		r.add(name, name, value)
	}
	r.addURLs(name, value)
}

// AddArguments registers the credentials in the arguments of a command, or in NAME=value entries of an environment.
func (r *Redactor) AddArguments(args ...string) {
	previousArg := ""
	for index, arg := range args {
		groups := assignmentPattern.FindStringSubmatch(arg)
		switch {
		case previousArg == "-c" && index >= 2 && strings.HasSuffix(path.Base(args[index-2]), "sh"):
			r.AddCommand(arg)
		case (previousArg == "-u" || previousArg == "--user") && strings.Contains(arg, ":"):
			_, password, _ := strings.Cut(arg, ":")
			r.AddVariable("USER_PASSWORD", password)
		case strings.HasPrefix(previousArg, "--") && !strings.Contains(previousArg, "=") && !strings.HasPrefix(arg, "-") &&
			isCredential(previousArg, arg):
			r.AddVariable(previousArg[len("--"):], arg)
		case groups != nil:
			r.AddVariable(groups[1], groups[2])
		default:
			r.addURLs("URL", arg)
		}
		previousArg = arg
	}
}

// AddCommand registers the credentials in the assignments and arguments of a shell command.
func (r *Redactor) AddCommand(command string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		r.AddArguments(strings.Fields(command)...)
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name != nil && node.Value != nil {
				r.AddVariable(node.Name.Value, unquoteParts(node.Value.Parts, unquotedEscape))
			}
		case *syntax.CallExpr:
			args := make([]string, len(node.Args))
			for i, word := range node.Args {
				args[i] = unquoteParts(word.Parts, unquotedEscape)
			}
			r.AddArguments(args...)
		}
		return true
	})
}

// unquoteParts returns the value of a shell word, with expansionMarker for each expansion. escapePattern matches the
// backslash sequences of the quoting context that contains parts.
func unquoteParts(parts []syntax.WordPart, escapePattern *regexp.Regexp) string {
	var value strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			value.WriteString(escapePattern.ReplaceAllString(part.Value, "$1"))
		case *syntax.SglQuoted:
			value.WriteString(part.Value)
		case *syntax.DblQuoted:
			value.WriteString(unquoteParts(part.Parts, doubleQuoteEscape))
		default:
			value.WriteString(expansionMarker)
		}
	}
	return value.String()
}

// addURLs registers the credentials of the URLs in text, which is the value of the variable called name.
func (r *Redactor) addURLs(name, text string) {
	for _, m := range findUserInfo(text) {
		userInfo := text[m.start:m.end]
		r.add(userInfoKey, name+"_USERINFO", userInfo)
		// A program may print the password without the URL. A token often takes the position of the user name.
		const minTokenLength = 20
		user, password, _ := strings.Cut(userInfo, ":")
		if decodedPassword, err := url.PathUnescape(password); err == nil {
			password = decodedPassword
		}
		if isPossibleValue(password) {
			r.add("", name+"_PASSWORD", password)
		}
		if len(user) >= minTokenLength {
			r.add("", name+"_USER", user)
		}
	}
	for _, m := range findQueryCredentials(text) {
		r.add("", name+"_TOKEN", text[m.start:m.end])
	}
}

// add registers value. Its shell variable is derived from name, with a numeric suffix if another value has that name.
func (r *Redactor) add(key, name, value string) {
	const maxValueLength = 32 << 10 // bounds the size of the pattern
	value = value[:min(len(value), maxValueLength)]
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if slices.ContainsFunc(r.credentials, func(c credential) bool { return c.key == key && c.value == value }) {
		return
	}
	baseName := strings.ToUpper(nonIdentifier.ReplaceAllString(name, "_"))
	variable := baseName
	isTaken := func(c credential) bool { return c.variable == variable && c.value != value }
	for suffix := 2; slices.ContainsFunc(r.credentials, isTaken); suffix++ {
		variable = fmt.Sprintf("%s_%d", baseName, suffix)
	}
	r.credentials = append(r.credentials, credential{key, variable, value, compileValuePattern(value)})
}
