// Package strictyaml decodes settings from YAML. Scalars keep their source text, so 6.10 stays 6.10, and every error
// includes its line number.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// These constants limit the size of a YAML file. maxValues applies after every alias is expanded.
const (
	MaxBytes  = 1 << 20
	maxDepth  = 20
	maxValues = 100_000
)

// A Decoder decodes one YAML node.
type Decoder func(node *yaml.Node) error

type lineError struct {
	line    int
	message string
}

func (e lineError) Error() string { return e.message }

// NewError returns an error at the line of node, with message and hintText.
func NewError(node *yaml.Node, message, hintText string) error {
	return hint.WrapError(lineError{node.Line, message}, hintText)
}

// DecodeYAML decodes data, which holds at most one document. Its errors start with name.
func DecodeYAML(name string, data []byte, decodeNode Decoder) error {
	if len(data) > MaxBytes {
		return hint.New(name+" is larger than 1 MB", "put a long command in a script, and a long text in a file")
	}
	err := decodeDocument(data, decodeNode)
	if lineErr, ok := errors.AsType[lineError](err); ok {
		return fmt.Errorf("%s:%d: %w", name, lineErr.line, err)
	} else if err != nil {
		hintText := `it must be YAML: indent with spaces, and quote a value that holds ": "`
		if bytes.Contains(data, []byte("\u00a0")) || bytes.Contains(data, []byte("```")) {
			hintText = "this looks pasted from a web page; remove any lines of backticks, and retype any no-break spaces"
		}
		return hint.WrapError(fmt.Errorf("%s: %w", name, err), hintText)
	}
	return nil
}

func decodeDocument(data []byte, decodeNode Decoder) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil
		case errors.Is(err, io.EOF):
			remainingValues := maxValues
			if err := checkSize(root, maxDepth, &remainingValues); err != nil {
				return err
			}
			return decodeNode(root)
		case err != nil:
			return err
		case isNull(document.Content[0]):
		case root != nil:
			return NewError(&document, "a second document begins here", "remove the line of dashes")
		default:
			root = document.Content[0]
		}
	}
}

func checkSize(node *yaml.Node, depth int, remainingValues *int) error {
	*remainingValues--
	if depth < 0 || *remainingValues < 0 {
		return NewError(node,
			fmt.Sprintf("the file nests more than %d deep, or has more than %d values", maxDepth, maxValues),
			"look for an alias that refers to itself, or to others many times")
	}
	for _, child := range resolveAlias(node).Content {
		if err := checkSize(child, depth-1, remainingValues); err != nil {
			return err
		}
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// VisitEntries calls visitEntry for each entry of the mapping node, in order. It rejects duplicate keys.
func VisitEntries(node *yaml.Node, visitEntry func(key, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return NewError(node, "expected lines of the form key: value", "put a colon and a space after each key")
	}
	seenKeys := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if seenKeys[key.Value] {
			return NewError(key, fmt.Sprintf("%q is given twice", key.Value), "keep one of them")
		}
		seenKeys[key.Value] = true
		if err := visitEntry(key, resolveAlias(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// NewMappingDecoder returns a Decoder for a mapping that may have only the keys in fields.
func NewMappingDecoder(fields map[string]Decoder) Decoder {
	return func(node *yaml.Node) error {
		return VisitEntries(node, func(key, value *yaml.Node) error {
			decodeNode, ok := fields[key.Value]
			if !ok {
				validKeys := slices.Sorted(maps.Keys(fields))
				hintText := hint.SuggestCorrection(key.Value, validKeys) + "the keys are " + strings.Join(validKeys, ", ")
				return NewError(key, fmt.Sprintf("unknown key %q", key.Value), hintText)
			}
			if isNull(value) && value.Value == "" {
				return nil
			}
			return decodeNode(value)
		})
	}
}

// NewVersionedDecoder is NewMappingDecoder with a "version" key of at most maxVersion. It checks that key first, so
// that a newer file is reported for its version and not for its unknown keys.
func NewVersionedDecoder(maxVersion int, fields map[string]Decoder) Decoder {
	var version int
	fields["version"] = NewCountDecoder(&version)
	return func(node *yaml.Node) error {
		err := VisitEntries(node, func(key, value *yaml.Node) error {
			if key.Value == "version" && NewCountDecoder(&version)(value) == nil && version > maxVersion {
				return NewError(value, fmt.Sprintf("format %d is newer than this rbisect's %d", version, maxVersion),
					"upgrade rbisect")
			}
			return nil
		})
		if err != nil {
			return err
		}
		return NewMappingDecoder(fields)(node)
	}
}

// NewStringDecoder returns a Decoder that stores a scalar in target.
func NewStringDecoder(target *string) Decoder {
	return func(node *yaml.Node) error {
		if node.Kind != yaml.ScalarNode {
			return NewError(node, "expected a single value", "put the value in quotes if it begins with [ or {")
		}
		*target = node.Value
		return nil
	}
}

// NewSequenceDecoder returns a Decoder for a sequence of scalars, or for one scalar that splitScalar divides.
func NewSequenceDecoder(target *[]string, splitScalar func(string) []string) Decoder {
	return func(node *yaml.Node) error {
		if node.Kind == yaml.ScalarNode {
			*target = splitScalar(node.Value)
			return nil
		} else if node.Kind != yaml.SequenceNode {
			return NewError(node, "expected a list", "write it as [a, b]")
		}
		*target = make([]string, len(node.Content))
		for i, item := range node.Content {
			if err := NewStringDecoder(&(*target)[i])(resolveAlias(item)); err != nil {
				return err
			}
		}
		return nil
	}
}

// NewListDecoder returns a Decoder for a sequence or a comma-separated scalar.
func NewListDecoder(target *[]string) Decoder { return NewSequenceDecoder(target, SplitList) }

// SplitList splits "a, b" at its commas.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// NewScalarDecoder returns a Decoder that converts a scalar with parseScalar, whose errors supply the message and the
// hint.
func NewScalarDecoder[T int | bool | time.Duration](target *T, parseScalar func(string) (T, error)) Decoder {
	return func(node *yaml.Node) (err error) {
		var text string
		if err := NewStringDecoder(&text)(node); err != nil {
			return err
		}
		if *target, err = parseScalar(text); err != nil {
			return NewError(node, err.Error(), hint.ExtractFromError(err))
		}
		return nil
	}
}

// NewCountDecoder returns a Decoder for a positive integer.
func NewCountDecoder(target *int) Decoder { return NewScalarDecoder(target, ParseCount) }

// ParseCount parses a positive integer.
func ParseCount(text string) (int, error) {
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		return n, nil
	}
	return 0, hint.New(fmt.Sprintf("%q is not a positive integer", text), "write it as 4")
}

// ParseDuration parses a positive duration with a unit.
func ParseDuration(text string) (time.Duration, error) {
	if duration, err := time.ParseDuration(text); err == nil && duration > 0 {
		return duration, nil
	}
	return 0, hint.New(fmt.Sprintf("%q is not a positive duration", text), "give it a unit, as in 30s, 10m or 2h")
}

// ParseBool parses true, yes, on or 1, and false, no, off or 0, in any case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, hint.New(fmt.Sprintf("%q is neither true nor false", text), "write true or false")
}
