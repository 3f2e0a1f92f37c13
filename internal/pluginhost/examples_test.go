package pluginhost

import (
	"fmt"
	"reflect"
	"time"

	"github.com/rbisect/rbisect/plugins"
)

// makeExample returns a value with every field set. The host and the plugin compute the same value.
func makeExample[T any]() T {
	var value T
	new(exampleGenerator).fillValue(reflect.ValueOf(&value).Elem(), 0)
	return value
}

// An exampleGenerator assigns a distinct value to each string and number, so that swapped fields are detected.
type exampleGenerator struct{ count int }

// fixedValues maps each type with a restricted set of values to a valid example.
var fixedValues = map[reflect.Type]reflect.Value{
	reflect.TypeFor[plugins.Status]():  reflect.ValueOf(plugins.Ambiguous),
	reflect.TypeFor[plugins.Role]():    reflect.ValueOf(plugins.Required),
	reflect.TypeFor[plugins.Verdict](): reflect.ValueOf(plugins.Other),
	reflect.TypeFor[time.Time]():       reflect.ValueOf(time.Unix(1e9, 5).UTC()),
}

// fillValue sets every field except interfaces. depth is the number of enclosing slices, and bounds the recursion
// through Hints.Next.
func (g *exampleGenerator) fillValue(value reflect.Value, depth int) {
	if fixedValue, isFixed := fixedValues[value.Type()]; isFixed {
		value.Set(fixedValue)
		return
	}
	g.count++
	switch value.Kind() {
	case reflect.Interface:
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int:
		value.SetInt(int64(g.count))
	case reflect.Float64:
		value.SetFloat(1 / float64(g.count))
	case reflect.String:
		value.SetString(fmt.Sprint("caf\xe9", g.count)) // invalid UTF-8
	case reflect.Pointer:
		value.Set(g.generateValue(value.Type().Elem(), depth).Addr())
	case reflect.Map:
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(g.generateValue(value.Type().Key(), depth), g.generateValue(value.Type().Elem(), depth))
	case reflect.Slice:
		if item := value.Type().Elem(); depth < 3 {
			value.Set(reflect.Append(value, g.generateValue(item, depth+1), g.generateValue(item, depth+1)))
		}
	case reflect.Struct:
		for _, field := range value.Fields() {
			g.fillValue(field, depth)
		}
	default:
		panic(fmt.Sprintf("there is no example of a %v", value.Type()))
	}
}

func (g *exampleGenerator) generateValue(valueType reflect.Type, depth int) reflect.Value {
	value := reflect.New(valueType).Elem()
	g.fillValue(value, depth)
	return value
}
