package repro

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/strictyaml"
)

// A Choice is an axis that a repro declares. Its first option is the baseline.
type Choice struct {
	Name    string
	Options []Option
}

// An Option is one of the alternatives that a choice compares.
type Option struct {
	Name  string
	Env   []string // NAME=value entries that are set for every build step
	Flags []string // flags that are added to each compiler command
}

func newChoicesDecoder(target *[]Choice) strictyaml.Decoder {
	return func(node *yaml.Node) error {
		return strictyaml.VisitEntries(node, func(name, options *yaml.Node) error {
			if slices.Contains(axes.Names(), name.Value) || strings.Contains(name.Value, ",") {
				return strictyaml.NewError(name, fmt.Sprintf("a choice cannot be called %q", name.Value),
					"choose a name that has no comma and is not the name of a built-in axis")
			}
			choice := Choice{Name: name.Value}
			err := strictyaml.VisitEntries(options, func(name, fields *yaml.Node) error {
				option := Option{Name: name.Value}
				err := strictyaml.NewMappingDecoder(map[string]strictyaml.Decoder{
					"env":   newEnvDecoder(&option.Env),
					"flags": strictyaml.NewSequenceDecoder(&option.Flags, strings.Fields),
				})(fields)
				choice.Options = append(choice.Options, option)
				return err
			})
			if err == nil && len(choice.Options) < 2 {
				return strictyaml.NewError(name, fmt.Sprintf("the choice %q has nothing to compare", name.Value),
					"give it two options or more")
			}
			*target = append(*target, choice)
			return err
		})
	}
}

func newEnvDecoder(target *[]string) strictyaml.Decoder {
	return func(node *yaml.Node) error {
		return strictyaml.VisitEntries(node, func(name, value *yaml.Node) error {
			var text string
			err := strictyaml.NewStringDecoder(&text)(value)
			*target = append(*target, name.Value+"="+text)
			return err
		})
	}
}
