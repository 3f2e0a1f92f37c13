package testutil

import (
	"strings"
	"testing"
)

func TestListFormatDifferences(t *testing.T) {
	goldenFile := []byte(`{"fields": ["A string", "B int omitempty"], "sample": {"A": "a", "B": 2}}`)
	type nestedStruct struct {
		D string `json:"D"`
	}
	for name, c := range map[string]struct {
		differences []string
		expected    string
	}{
		"renamed only in Go": {ListFormatDifferences[struct {
			X string `json:"A"`
			Y int    `json:"B,omitempty"`
		}](goldenFile), ""},
		"an optional struct added": {ListFormatDifferences[struct {
			A string       `json:"A"`
			B int          `json:"B,omitempty"`
			C nestedStruct `json:"C,omitzero"`
		}](goldenFile), ""},
		"a field added that is always written": {ListFormatDifferences[struct {
			A string `json:"A"`
			B int    `json:"B,omitempty"`
			C bool   `json:"C"`
		}](goldenFile), "a new field needs"},
		"omitempty lost": {ListFormatDifferences[struct {
			A string `json:"A"`
			B int    `json:"B"`
		}](goldenFile), "was removed or changed: B"},
		"reordered": {ListFormatDifferences[struct {
			B int    `json:"B,omitempty"`
			A string `json:"A"`
		}](goldenFile), "the sample was encoded as"},
		"untagged": {ListFormatDifferences[struct {
			A string
			B int `json:"B,omitempty"`
		}](goldenFile), "A has no name"},
	} {
		actual := strings.Join(c.differences, "\n")
		if !strings.Contains(actual, c.expected) || (actual == "") != (c.expected == "") {
			t.Errorf("%s: got %q, expected %q", name, actual, c.expected)
		}
	}
}
