package secret

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	camelCaseBoundary = regexp.MustCompile(`([a-z])([A-Z])`)
	nameSeparator     = regexp.MustCompile(`[^A-Z]+`)

	// credentialName matches a name in the form that normalizeName returns. PASS and KEY need a qualifier, because they
	// also name compiler passes and map keys.
	credentialName = regexp.MustCompile(`(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIALS?|SSHPASS)_` +
		`|_(PAT|JWT|AUTH|AUTHORIZATION|[A-Z]+_PWD)_$` +
		`|_(API|ACCESS|ACCOUNT|APP|AUTH|CLIENT|DEPLOY|ENCRYPTION|LICEN[CS]E|MASTER|PRIVATE|SECRET|SIGNING|SSH)_?KEY_` +
		`|_(ADMIN|AUTH|DB|DOCKER|FTP|HTTP|LOGIN|MYSQL|PROXY|REDIS|REGISTRY|REPO|SMTP|SSH|UPLOAD|USER)_PASS_`)

	// metadataName matches a name that describes a credential without holding it, or that refers to a lexer token.
	metadataName = regexp.MustCompile(`^_(USE|ENABLE|DISABLE|HAVE|HAS|WITH|WITHOUT|NO)_` +
		`|_(BOS|END|EOF|EOS|FIRST|LAST|MASK|MAX|MIN|NEXT|NUM|PAD|SEP|START|STOP|UNK)_TOKEN_` +
		`|_(BACKEND|CLASS|COMMAND|COUNT|DIR|DIRECTORY|DIRS|ENDPOINT|FILE|FORMAT|HEADER|HELPER|KIND|LEN|LENGTH` +
		`|LIBRARIES|LIBRARY|LIMIT|METHOD|MODE|NAME|PATH|PREFIX|PROVIDER|SIZE|SOURCE|STDIN|STORE|TYPE|URI|URL|USER` +
		`|USERNAME|VERSION)_$`)

	integerLiteral    = regexp.MustCompile(`^(-?\d{1,15}|0[xX][[:xdigit:]]{1,8})[uUlL]*$`)
	variableReference = regexp.MustCompile(`^\$([A-Z_][A-Z0-9_]*|\{\w+\}|\(\w+\)|(env|ENV)\{\w+\})$`)

	keywordValues = []string{"true", "false", "none", "null", "auto", "default", "enabled", "disabled", "required"}
)

// minValueLength is the length below which a value is never a credential. It excludes ON, OFF, YES and 1.
const minValueLength = 4

// normalizeName returns the words of name in upper case, with an underscore on both sides of each.
func normalizeName(name string) string {
	upperName := strings.ToUpper(camelCaseBoundary.ReplaceAllString(name, "${1}_$2"))
	return nameSeparator.ReplaceAllString("_"+upperName+"_", "_")
}

// isCredential reports whether the variable, option or flag called name holds a credential when it is set to value.
func isCredential(name, value string) bool {
	if !isPossibleValue(value) {
		return false
	}
	normalizedName := normalizeName(name)
	if !credentialName.MatchString(normalizedName) || metadataName.MatchString(normalizedName) {
		return false
	}
	if integerLiteral.MatchString(value) && !strings.Contains(normalizedName, "PASS") {
		return false
	}
	return !isExistingPath(value)
}

// isPossibleValue is false for a keyword, a reference to a variable and a placeholder.
func isPossibleValue(value string) bool {
	return len(value) >= minValueLength && value != Placeholder && !strings.HasSuffix(value, "NOTFOUND") &&
		!slices.Contains(keywordValues, strings.ToLower(value)) && !variableReference.MatchString(value) &&
		!strings.Contains(value, "{rbisect") && !strings.Contains(value, expansionMarker)
}

func isExistingPath(value string) bool {
	if !filepath.IsAbs(value) {
		return false
	}
	_, err := os.Lstat(value)
	return err == nil
}
