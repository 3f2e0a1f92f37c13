package cli

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

const schemaDialect = "https://json-schema.org/draft/2020-12/schema"

func newSchemaCommand(c *console) *cobra.Command {
	newSubcommand := func(name, shortHelp string, buildSchema func() (*jsonschema.Schema, error)) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: shortHelp, Example: "  rbisect schema " + name + " > " + name + ".schema.json",
			Args: requireNoArgs,
			RunE: func(*cobra.Command, []string) error {
				s, err := buildSchema()
				if err != nil {
					return err
				}
				return printJSON(c.stdout, s, true)
			},
		}
	}
	return newCommandGroup("schema", "Print the JSON Schema of rbisect.yaml or of a report",
		newSubcommand("settings", "Print the JSON Schema of rbisect.yaml",
			func() (*jsonschema.Schema, error) { return buildSettingsSchema(), nil }),
		newSubcommand("report", "Print the JSON Schema of a report", buildReportSchema))
}

func buildSettingsSchema() *jsonschema.Schema {
	// rbisect reads every value as text, but a YAML validator may parse a release or a commit as a number.
	newScalar := func() *jsonschema.Schema {
		return &jsonschema.Schema{Types: []string{"string", "number", "boolean", "null"}}
	}
	newList := func() *jsonschema.Schema {
		return &jsonschema.Schema{Types: []string{"string", "array", "null"}, Items: newScalar()}
	}
	newMap := func(values *jsonschema.Schema) *jsonschema.Schema {
		return &jsonschema.Schema{Types: []string{"object", "null"}, AdditionalProperties: values}
	}
	newClosedObject := func(properties map[string]*jsonschema.Schema) *jsonschema.Schema {
		s := newMap(&jsonschema.Schema{Not: &jsonschema.Schema{}})
		s.Properties = properties
		return s
	}
	s := newClosedObject(map[string]*jsonschema.Schema{
		"untrusted": {Type: "boolean", Description: "Build the repro only in the sandbox, unless --trust is given."},
		"version":   {Type: "integer", Maximum: new(1.0), Description: "The version of this format."},
	})
	s.Schema, s.Title = schemaDialect, "rbisect.yaml"
	for _, field := range new(repro.Settings).Fields() {
		var property *jsonschema.Schema
		switch field.Kind {
		case repro.KindScalar, repro.KindBool:
			property = newScalar()
		case repro.KindList, repro.KindCommand:
			property = newList()
		case repro.KindChoices:
			option := newClosedObject(map[string]*jsonschema.Schema{"env": newMap(newScalar()), "flags": newList()})
			property = newMap(newMap(option))
		}
		property.Description = describeField(field)
		s.Properties[field.Name] = property
	}
	return s
}

func newEnumSchema[T ~string](values ...T) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		s.Enum = append(s.Enum, string(value))
	}
	return s
}

func buildReportSchema() (*jsonschema.Schema, error) {
	verdict := newEnumSchema(plugins.Good, plugins.Bad, plugins.Other, plugins.Untestable)
	types := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[plugins.Verdict](): verdict,
		reflect.TypeFor[plugins.Points]():  {Type: "object", AdditionalProperties: verdict},
		reflect.TypeFor[plugins.Role]():    newEnumSchema(plugins.Breaks, plugins.Required, plugins.Introduces, plugins.Slow),
		reflect.TypeFor[plugins.Status](): newEnumSchema(plugins.Found, plugins.None,
			plugins.Inconclusive, plugins.NeverWorked, plugins.Ambiguous),
		reflect.TypeFor[plugins.Kind](): newEnumSchema(plugins.KindError, plugins.KindCrash, plugins.KindHang,
			plugins.KindRun, plugins.KindAsm, plugins.KindIR,
			plugins.KindOutput, plugins.KindScript, plugins.KindMetric),
		reflect.TypeFor[bisect.Outcome](): newEnumSchema(bisect.Gone, bisect.Remains, bisect.New, bisect.Hidden),
		reflect.TypeFor[bisect.Status](): newEnumSchema(bisect.Reproduced, bisect.NotReproduced,
			bisect.Fixed, bisect.NotFixed, bisect.NoRepro, bisect.Inconclusive, bisect.Stopped,
			"skipped", "error"),
	}
	s, err := jsonschema.For[bisect.Report](&jsonschema.ForOptions{TypeSchemas: types})
	if err != nil {
		return nil, err
	}
	s.Schema, s.Title, s.Required = schemaDialect, "A report of rbisect", []string{"schema", "status", "failures"}
	s.Properties["error"], s.Properties["hint"] = &jsonschema.Schema{Type: "string"}, &jsonschema.Schema{Type: "string"}
	s.Properties["failures"].Items.Properties["axes"].AdditionalProperties.Required = nil // the fields vary by axis
	allowNewFields(s)
	return s, nil
}

// allowNewFields permits additional properties throughout s, so that reports of later releases still validate.
func allowNewFields(s *jsonschema.Schema) {
	if s == nil {
		return
	} else if len(s.Properties) > 0 {
		s.AdditionalProperties = nil
	}
	for _, child := range append(slices.Collect(maps.Values(s.Properties)), s.Items, s.AdditionalProperties) {
		allowNewFields(child)
	}
}
