package secret

import (
	"regexp"
	"slices"
)

var referencePattern = regexp.MustCompile(`\{rbisect:secret:(\w+)\}`)

// InsertReferences is Redact for stored data. It replaces each named credential with a reference that
// ResolveReferences can reverse.
func (r *Redactor) InsertReferences(text string) string {
	return replaceMatches(text, r.findAll(text), func(m match) string {
		if m.variable == "" {
			return Placeholder
		}
		return "{rbisect:secret:" + m.variable + "}"
	})
}

// ResolveReferences replaces each reference in text for whose variable lookUp returns a value.
func ResolveReferences(text string, lookUp func(variable string) (value string, found bool)) string {
	return referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
		if value, found := lookUp(referencePattern.FindStringSubmatch(reference)[1]); found {
			return value
		}
		return reference
	})
}

// LookUp returns the credential that a variable replaces.
func (r *Redactor) LookUp(variable string) (value string, found bool) {
	credentials := r.listCredentials()
	index := slices.IndexFunc(credentials, func(c credential) bool { return c.variable == variable })
	if index < 0 {
		return "", false
	}
	return credentials[index].value, true
}
