package testutil

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A goldenFormat is the content of a golden file, which describes one released JSON format.
type goldenFormat struct {
	// Fields has a line for each field: its path, its kind and its options.
	Fields []string `json:"fields"`
	// Sample is a value in which every field is set.
	Sample json.RawMessage `json:"sample"`
}

// CheckJSONFormat fails the test unless T reads and writes the JSON that the golden file describes. T may have new
// fields that are omitted when empty, since existing values are then still encoded to the same bytes.
//
// If file does not exist, it is generated from T, and the test fails once so that the file is reviewed.
func CheckJSONFormat[T any](t *testing.T, file string) {
	t.Helper()
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s was missing, and is now written (%v)", file, writeGoldenFile[T](file))
	} else if err != nil {
		t.Fatal(err)
	}
	for _, difference := range ListFormatDifferences[T](data) {
		t.Errorf("%s: %s", file, difference)
	}
}

// ListFormatDifferences returns the incompatibilities between T and the format in goldenFile.
func ListFormatDifferences[T any](goldenFile []byte) []string {
	var releasedFormat goldenFormat
	if err := json.Unmarshal(goldenFile, &releasedFormat); err != nil {
		return []string{err.Error()}
	}
	var currentFields fieldList
	currentFields.addFields("", reflect.TypeFor[T]())

	var differences []string
	for _, name := range currentFields.untaggedFields {
		differences = append(differences, name+" has no name in its JSON tag, so a rename would change the format")
	}
	for _, field := range releasedFormat.Fields {
		if !slices.Contains(currentFields.lines, field) {
			differences = append(differences, "a released field was removed or changed: "+field)
		}
	}
	for _, field := range currentFields.lines {
		if !slices.Contains(releasedFormat.Fields, field) &&
			!isOptionalField(field, currentFields.lines, releasedFormat.Fields) {
			differences = append(differences, "a new field needs omitempty or omitzero: "+field)
		}
	}

	var value T
	var expected bytes.Buffer
	err := errors.Join(json.Unmarshal(releasedFormat.Sample, &value), json.Compact(&expected, releasedFormat.Sample))
	actual, encodeErr := json.Marshal(value)
	if err = errors.Join(err, encodeErr); err != nil || !bytes.Equal(actual, expected.Bytes()) {
		differences = append(differences, fmt.Sprintf("the sample was encoded as %s (%v)", actual, err))
	}
	return differences
}

// isOptionalField reports whether a new field, or a new field that contains it, is omitted when empty.
func isOptionalField(field string, currentFields, releasedFormat []string) bool {
	path, _, _ := strings.Cut(field, " ")
	return slices.ContainsFunc(currentFields, func(outerField string) bool {
		outerPath, fieldOptions, _ := strings.Cut(outerField, " ")
		isEnclosing := outerPath == path || strings.HasPrefix(path, outerPath+".")
		return isEnclosing && strings.Contains(fieldOptions, " omit") && !slices.Contains(releasedFormat, outerField)
	})
}

type fieldList struct{ lines, untaggedFields []string }

func (l *fieldList) addFields(prefix string, t reflect.Type) {
	_, t = describeType(t)
	if t.Kind() != reflect.Struct || isMarshaler(t) {
		return
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-" || !field.IsExported():
			continue
		case name == "" && field.Anonymous:
			l.addFields(prefix, field.Type)
			continue
		case name == "":
			name = field.Name
			l.untaggedFields = append(l.untaggedFields, prefix+name)
		}
		kind, _ := describeType(field.Type)
		l.lines = append(l.lines, strings.TrimSpace(prefix+name+" "+kind+" "+options))
		l.addFields(prefix+name+".", field.Type)
	}
}

// describeType returns the kind of t, such as "[]string", and the element type inside its slices, maps and pointers.
func describeType(t reflect.Type) (kind string, elementType reflect.Type) {
	prefixes := map[reflect.Kind]string{reflect.Slice: "[]", reflect.Map: "map:", reflect.Pointer: "*"}
	for prefixes[t.Kind()] != "" {
		kind, t = kind+prefixes[t.Kind()], t.Elem()
	}
	return kind + t.Kind().String(), t
}

func isMarshaler(t reflect.Type) bool { return t.Implements(reflect.TypeFor[json.Marshaler]()) }

func writeGoldenFile[T any](file string) error {
	var fields fieldList
	fields.addFields("", reflect.TypeFor[T]())
	var value T
	fillValue(reflect.ValueOf(&value).Elem(), "value")
	sample, err := json.Marshal(value)
	data, indentErr := json.MarshalIndent(goldenFormat{fields.lines, sample}, "", "  ")
	return errors.Join(err, indentErr, os.WriteFile(file, append(data, '\n'), 0o600))
}

// fillValue sets v and all its fields to non-zero values. Each string is set to the name of its field.
func fillValue(v reflect.Value, name string) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case kind == reflect.String:
		v.SetString(strings.ToLower(name))
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(2)
	case v.CanUint():
		v.SetUint(2)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillValue(v.Elem(), name)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillValue(v.Index(0), name)
	case kind == reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		fillValue(element, name)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key").Convert(v.Type().Key()), element)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fillValue(v.Field(i), v.Type().Field(i).Name)
		}
	}
}
