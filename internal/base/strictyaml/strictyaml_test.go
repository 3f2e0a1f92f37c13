package strictyaml

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
)

type settings struct {
	name    string
	axes    []string
	jobs    int
	timeout time.Duration
	isFlaky bool
}

func decodeSettings(text string) (settings, error) {
	var s settings
	err := DecodeYAML("s.yaml", []byte(text), NewVersionedDecoder(1, map[string]Decoder{
		"name": NewStringDecoder(&s.name), "axes": NewListDecoder(&s.axes), "jobs": NewCountDecoder(&s.jobs),
		"timeout": NewScalarDecoder(&s.timeout, ParseDuration), "flaky": NewScalarDecoder(&s.isFlaky, ParseBool),
	}))
	return s, err
}

func TestScalarsKeepSourceText(t *testing.T) {
	for text, expected := range map[string]settings{
		"":                    {},
		"# nothing\n---\n":    {},
		"name:\njobs:":        {},
		"name: 6.10":          {name: "6.10"},
		"name: 0123e4":        {name: "0123e4"},
		"name: null":          {name: "null"},
		"\ufeffname: a\r\n":   {name: "a"},
		"---\nname: a\n---\n": {name: "a"},
		"\xff\xfen\x00a\x00m\x00e\x00:\x00 \x00a\x00": {name: "a"},
		"axes: opt, pass,":                   {axes: []string{"opt", "pass"}},
		"axes: ['a,b', 1.0]":                 {axes: []string{"a,b", "1.0"}},
		"name: &n a\naxes: [*n]":             {name: "a", axes: []string{"a"}},
		"axes: &n a\nname: *n":               {name: "a", axes: []string{"a"}},
		"version: 1\njobs: 4":                {jobs: 4},
		"{timeout: 1m30s, flaky: Yes}":       {timeout: 90 * time.Second, isFlaky: true},
		"flaky: off\nname: |\n  a\n  b: c\n": {name: "a\nb: c\n"},
	} {
		if actual, err := decodeSettings(text); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%q: got %+v, %v", text, actual, err)
		}
	}
}

func TestErrorsHaveLineAndHint(t *testing.T) {
	for _, c := range []struct{ text, message, hintText string }{
		{"name: a\njbos: 1", `s.yaml:2: unknown key "jbos"`, `did you mean "jobs"?`},
		{"name: a\n\nname: b", `s.yaml:3: "name" is given twice`, "keep one"},
		{"name: a\n---\nname: b", "s.yaml:2: a second document", "dashes"},
		{"name:a", "s.yaml:1: expected lines of the form", "colon and a space"},
		{"name: [a]", "s.yaml:1: expected a single value", "quotes"},
		{"axes: {a: b}", "s.yaml:1: expected a list", "[a, b]"},
		{"axes:\n- a\n- [b]", "s.yaml:3: expected a single value", "quotes"},
		{"version:\u00a01\naxes: opt", "s.yaml: yaml: line 2", "no-break"},
		{"axes: &loop [*loop]", "s.yaml:1: the file nests more than 20 deep", "alias"},
		{"jobs: 0", `s.yaml:1: "0" is not a positive integer`, "4"},
		{"timeout: 30", `s.yaml:1: "30" is not a positive duration`, "unit"},
		{"timeout: -1s", `s.yaml:1: "-1s" is not a positive duration`, "unit"},
		{"flaky: maybe", `s.yaml:1: "maybe" is neither`, "true or false"},
		{"novel: 1\nversion: 2", "s.yaml:2: format 2 is newer", "upgrade"},
		{"version: one", `s.yaml:1: "one" is not a positive integer`, "4"},
		{"jobs: 1\nname: error: x", "s.yaml: yaml: line 2", "must be YAML"},
	} {
		_, err := decodeSettings(c.text)
		if err == nil || !strings.HasPrefix(err.Error(), c.message) ||
			!strings.Contains(hint.ExtractFromError(err), c.hintText) {
			t.Errorf("%q: got %v, with the hint %q", c.text, err, hint.ExtractFromError(err))
		}
	}
}
