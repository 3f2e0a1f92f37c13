// Package hint attaches a hint to an error, which the user interface prints below the error message.
package hint

import (
	"errors"
	"fmt"
)

type hintedError struct {
	error
	hint string
}

func (h hintedError) Unwrap() error { return h.error }

// WrapError returns err with hint, which explains how to fix the error.
func WrapError(err error, hint string) error { return hintedError{err, hint} }

// New returns an error with message and hint.
func New(message, hint string) error { return WrapError(errors.New(message), hint) }

// ExtractFromError returns the outermost hint in the chain of err, or "".
func ExtractFromError(err error) string {
	if h, ok := errors.AsType[hintedError](err); ok {
		return h.hint
	}
	return ""
}

// SuggestCorrection returns "did you mean ...?" for the element of validNames that is closest to input, or "" if none
// is within an edit distance of 2.
func SuggestCorrection(input string, validNames []string) string {
	closestName, bestDistance := "", 3
	for _, candidate := range validNames {
		if d := computeEditDistance(input, candidate); d < bestDistance {
			closestName, bestDistance = candidate, d
		}
	}
	if closestName == "" {
		return ""
	}
	return fmt.Sprintf("did you mean %q? ", closestName)
}

// computeEditDistance returns the Levenshtein distance between a and b.
func computeEditDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonalCost := row[0]
		row[0] = i + 1
		for j := range len(b) {
			substitutionCost := diagonalCost
			if a[i] != b[j] {
				substitutionCost++
			}
			diagonalCost, row[j+1] = row[j+1], min(substitutionCost, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
